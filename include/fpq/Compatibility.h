//===- Compatibility.h - What differs between MLIR 22 and 23 ----*- C++ -*-===//
//
// No other file tests the version of LLVM or MLIR.
//
//===----------------------------------------------------------------------===//

#ifndef FPQ_COMPATIBILITY_H
#define FPQ_COMPATIBILITY_H

#include "mlir/Dialect/Bufferization/IR/BufferizableOpInterface.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/Support/DataExtractor.h"
#include "llvm/Target/TargetMachine.h"

namespace mlir::fpq::compat {

inline FailureOr<Value>
createAlloc(const bufferization::BufferizationOptions &options,
            OpBuilder &builder, Location loc, MemRefType type,
            ValueRange dynamicSizes) {
#if LLVM_VERSION_MAJOR >= 23
  return options.allocationFn(builder, loc, type, dynamicSizes,
                              options.bufferAlignment);
#else
  return options.createAlloc(builder, loc, type, dynamicSizes);
#endif
}

inline LogicalResult
createMemCpy(const bufferization::BufferizationOptions &options,
             OpBuilder &builder, Location loc, Value from, Value to) {
#if LLVM_VERSION_MAJOR >= 23
  return options.memCpyFn(builder, loc, from, to);
#else
  return options.createMemCpy(builder, loc, from, to);
#endif
}

inline llvm::DataExtractor getLittleEndianExtractor(StringRef bytes) {
#if LLVM_VERSION_MAJOR >= 23
  return {bytes, /*IsLittleEndian=*/true};
#else
  return {bytes, /*IsLittleEndian=*/true, /*AddressSize=*/8};
#endif
}

inline const llvm::MCSubtargetInfo &
getSubtargetInfo(const llvm::TargetMachine &machine) {
#if LLVM_VERSION_MAJOR >= 23
  return machine.getMCSubtargetInfo();
#else
  return *machine.getMCSubtargetInfo();
#endif
}

inline StringRef getName(const llvm::SubtargetFeatureKV &feature) {
#if LLVM_VERSION_MAJOR >= 23
  return feature.key();
#else
  return feature.Key;
#endif
}

} // namespace mlir::fpq::compat

#endif // FPQ_COMPATIBILITY_H
