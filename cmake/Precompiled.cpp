//===- Precompiled.cpp - Carries the precompiled header -------------------===//

#include "Precompiled.h"
