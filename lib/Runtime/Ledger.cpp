//===- Ledger.cpp - The buffers of a call that may fail -------------------===//

#include "fpq/Runtime/Runtime.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

/// The buffers that a call holds, each with the function that frees it.
using Ledger = std::vector<std::pair<void *, void (*)(void *)>>;

/// Kernels allocate nothing, so a call's buffers all come from its own thread.
static thread_local Ledger *innermostLedger = nullptr;

void mlir::fpq::noteAllocated(void *memory, void (*release)(void *)) {
  if (innermostLedger)
    innermostLedger->emplace_back(memory, release);
}

void mlir::fpq::noteFreed(void *memory) {
  if (!innermostLedger)
    return;
  Ledger &ledger = *innermostLedger;
  auto entry = std::find_if(ledger.rbegin(), ledger.rend(),
                            [&](auto held) { return held.first == memory; });
  if (entry == ledger.rend())
    return;
  *entry = ledger.back();
  ledger.pop_back();
}

const char *mlir::fpq::callCompiled(void (*function)(void *), void *slots) {
  Ledger ledger;
  Ledger *outer = std::exchange(innermostLedger, &ledger);
  const char *failure = fpqTry(function, slots);
  innermostLedger = outer;
  if (!failure)
    return nullptr;
  // The caller's allocator may call fpq as it frees, and replace the message.
  static thread_local std::string message;
  message = failure;
  for (auto [memory, release] : ledger)
    release(memory);
  return message.c_str();
}
