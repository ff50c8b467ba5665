//===- Failure.cpp - Errors in compiled code ------------------------------===//
//
// Generated code has no unwind actions, so a failure is a long jump over it.
//
//===----------------------------------------------------------------------===//

#include "fpq/Runtime/Runtime.h"

#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <string>

static thread_local std::jmp_buf *innermostTry = nullptr;
static thread_local const char *lastMessage = nullptr;

void fpqFail(const char *message) {
  if (!innermostTry) {
    std::fprintf(stderr, "fpq: %s\n", message);
    std::exit(1);
  }
  lastMessage = message;
  std::longjmp(*innermostTry, 1);
}

void fpqFailWithValues(const char *message, const char *detail,
                       const int64_t *values) {
  static thread_local std::string text;
  text.assign(message).append(": ");
  size_t place = text.size();
  text.append(detail);
  while ((place = text.find("{}", place)) != std::string::npos)
    text.replace(place, 2, std::to_string(*values++));
  fpqFail(text.c_str());
}

const char *fpqTry(void (*fn)(void *), void *args) {
  std::jmp_buf here;
  std::jmp_buf *outer = innermostTry;
  innermostTry = &here;
  if (setjmp(here)) {
    innermostTry = outer;
    return lastMessage;
  }
  fn(args);
  innermostTry = outer;
  return nullptr;
}
