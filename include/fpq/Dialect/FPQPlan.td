//===- FPQPlan.td - How a kernel computes an op ------------*- tablegen -*-===//

#ifndef FPQ_DIALECT_FPQPLAN_TD
#define FPQ_DIALECT_FPQPLAN_TD

include "fpq/Dialect/FPQDialect.td"
include "mlir/IR/AttrTypeBase.td"

def FPQ_ScheduleAttr : AttrDef<FPQ_Dialect, "Schedule"> {
  let mnemonic = "schedule";
  let summary = "One loop structure of a plan, and the sizes of its tile";
  let description = [{
    `tile` is [M, N, K]. On a GPU, `warps` share a tile's N and K, and `stages` is
    the depth of the software pipeline. Without `max_rows` it takes any M.
  }];
  let parameters = (ins OptionalParameter<"StringAttr">:$name,
                        OptionalParameter<"DenseI64ArrayAttr">:$tile,
                        OptionalParameter<"DenseI64ArrayAttr">:$warps,
                        OptionalParameter<"uint32_t">:$stages,
                        OptionalParameter<"uint32_t">:$max_rows);
  let assemblyFormat = "`<` struct(params) `>`";
}

def FPQ_PlanAttr : AttrDef<FPQ_Dialect, "Plan"> {
  let mnemonic = "plan";
  let summary = "The kernel that a target has chosen for an op";
  let description = [{
    An op holds its plan under the name `fpq.plan`. The `engine` multiplies, in the
    first of the `schedules` that takes the op's M. `splits` thread blocks share K;
    without it, as many do as fill the chip.

    Any field may be left out, for `--fpq-plan` to fill in. Plans may change between
    releases.
  }];
  let parameters = (ins OptionalParameter<"StringAttr">:$engine,
                        OptionalParameter<"uint32_t">:$splits,
                        OptionalParameter<"ArrayAttr">:$schedules);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

#endif // FPQ_DIALECT_FPQPLAN_TD
