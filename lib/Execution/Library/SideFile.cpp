//===- SideFile.cpp - Weights that are mapped, not linked -----------------===//

#include "Interface.h"
#include "fpq/Runtime/Library.h"
#include "fpq/Target/Host/Translation.h"

#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fpq;

static constexpr uint64_t kAlignment = 64;

/// Has each use of `weight` take its place in the mapping at `address`.
static void redirect(llvm::GlobalVariable &weight,
                     llvm::GlobalVariable &address, int64_t offset) {
  llvm::convertUsersOfConstantsToInstructions(&weight);
  DenseMap<llvm::Function *, llvm::Value *> places;
  for (llvm::Use &use : llvm::make_early_inc_range(weight.uses())) {
    llvm::Function *function =
        cast<llvm::Instruction>(use.getUser())->getFunction();
    llvm::Value *&place = places[function];
    llvm::IRBuilder<> builder(&function->front(),
                              function->front().getFirstNonPHIOrDbgOrAlloca());
    if (!place)
      place =
          builder.CreatePtrAdd(builder.CreateLoad(builder.getPtrTy(), &address),
                               builder.getInt64(offset));
    use.set(place);
  }
  weight.eraseFromParent();
}

SideFile SideFile::write(Translation &translation, raw_ostream &os) {
  auto *pointer = llvm::PointerType::getUnqual(*translation.context);
  SideFile file{new llvm::GlobalVariable(
                    *translation.code, pointer, /*isConstant=*/false,
                    llvm::GlobalValue::InternalLinkage,
                    llvm::Constant::getNullValue(pointer), "fpq.weights"),
                0, kWeightsHeaderBytes};
  SmallVector<ArrayRef<char>> blobs;
  for (llvm::GlobalVariable &global :
       llvm::make_early_inc_range(translation.code->globals())) {
    auto weight = translation.weights.find(global.getName());
    if (weight == translation.weights.end())
      continue;
    ArrayRef<char> bytes = blobs.emplace_back(weight->second);
    redirect(global, *file.address, file.bytes);
    file.bytes += llvm::alignTo(bytes.size(), kAlignment);
    file.stamp = llvm::rotl(file.stamp, 1) +
                 llvm::xxh3_64bits(StringRef(bytes.data(), bytes.size()));
  }
  translation.weights.clear();

  os.write(kWeightsMagic, sizeof(kWeightsMagic));
  os.write(reinterpret_cast<const char *>(&file.stamp), sizeof(file.stamp));
  os.write_zeros(kWeightsHeaderBytes - sizeof(kWeightsMagic) -
                 sizeof(file.stamp));
  for (ArrayRef<char> bytes : blobs)
    os.write(bytes.data(), bytes.size())
        .write_zeros(-bytes.size() % kAlignment);
  return file;
}
