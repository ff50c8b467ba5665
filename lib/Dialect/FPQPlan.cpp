//===- FPQPlan.cpp - How a kernel computes an op --------------------------===//

#include "fpq/Dialect/FPQ.h"

using namespace mlir;
using namespace mlir::fpq;

LogicalResult PlanAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               StringAttr, uint32_t, ArrayAttr schedules) {
  if (schedules && !llvm::all_of(schedules, llvm::IsaPred<ScheduleAttr>))
    return emitError() << "expected a list of #fpq.schedule, but got "
                       << schedules;
  return success();
}
