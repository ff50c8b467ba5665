//===- TensorMemory.cpp - The tcgen05 instructions ------------------------===//
//
// An address holds a lane in its upper half and a column in its lower. A warp
// reaches the quarter of the lanes that its place in its group gives it.
//
// With `cta_group::2`, one thread works on the same addresses in both blocks of
// a pair. Each has its own rows of A and of the sums, and half the rows of B.
//
//===----------------------------------------------------------------------===//

#include "Matrices.h"

#include <cstring>

using namespace ptx;

static void fenceBeforeSync(Warp &warp) {
  warp.knowledge.ordered.merge(warp.tensorOrdered);
}

static void fenceAfterSync(Warp &warp) {
  warp.tensorOrdered.merge(warp.knowledge.ordered);
}

namespace {
/// The cells of tensor memory from an address on, as one role sees them.
class Cells {
public:
  Cells(Warp &warp, Block &block, Role role, uint32_t address)
      : block(block), who{warp.as(role).epoch, warp.tensorOrdered},
        firstLane(address >> 16), firstColumn(address & 0xFFFF) {
    if (hasImplicitFences())
      fenceAfterSync(warp);
  }

  uint32_t read(uint32_t lane, uint32_t column) const {
    uint32_t value = 0;
    uint64_t offset = locate(lane, column);
    std::memcpy(&value, block.tensorMemory->read(who, offset, 4), 4);
    return value;
  }
  void write(uint32_t lane, uint32_t column, uint32_t value) const {
    uint64_t offset = locate(lane, column);
    std::memcpy(block.tensorMemory->write(who, offset, 4), &value, 4);
  }

private:
  uint64_t locate(uint64_t lane, uint64_t column) const {
    column += firstColumn;
    auto after = block.tensorAllocations.upper_bound(column);
    require(after != block.tensorAllocations.begin() &&
                column < std::prev(after)->first + std::prev(after)->second,
            "tensor memory is not allocated");
    return ((firstLane + lane) * Block::kTensorColumns + column) * 4;
  }

  Block &block;
  Accessor who;
  uint32_t firstLane, firstColumn;
};
} // namespace

static Action buildAllocation(Instruction &in) {
  in.expect({"b32"});
  in.take("shared::cta");
  return [target = in.operands.at(0), count = in[1]](Warp &warp) {
    Block &block = warp.block;
    uint32_t columns = warp.getUniform(count), first = 0;
    for (auto [start, length] : block.tensorAllocations)
      first = start + length;
    require(block.mayAllocate && columns >= 32 &&
                (columns & (columns - 1)) == 0 &&
                first + columns <= Block::kTensorColumns,
            "tensor memory cannot be allocated");
    if (!block.tensorMemory)
      block.tensorMemory.emplace("tensor", size_t{4} * Block::kTensorLanes *
                                               Block::kTensorColumns);
    block.tensorAllocations[first] = columns;
    std::memcpy(block.shared.write(warp.as(Threads),
                                   block.getOffset(warp.getAddress(target, 0)),
                                   4),
                &first, 4);
  };
}

/// Freeing counts as a write, so that it must follow every use.
static Action buildDeallocation(Instruction &in) {
  in.expect({"b32"});
  return [address = in[0], count = in[1]](Warp &warp) {
    uint32_t first = warp.getUniform(address), columns = warp.getUniform(count);
    require(warp.block.tensorAllocations[first] == columns,
            "frees tensor memory that is not allocated");
    Cells cells(warp, warp.block, TensorMoves, first);
    for (uint32_t i = 0; i < columns * Block::kTensorLanes; ++i)
      cells.write(i / columns, i % columns, -1);
    warp.block.tensorAllocations.erase(first);
  };
}

/// Returns the lane and the column of a thread's register. The shapes of 16
/// lanes are those of `mma`'s fragments: of A, and of the sums.
static std::pair<int, int> locateRegister(const std::string &shape, int thread,
                                          int reg) {
  if (shape == "16x128b")
    return {thread / 4 + reg % 2 * 8, reg / 2 * 4 + thread % 4};
  if (shape == "16x256b")
    return {thread / 4 + reg / 2 % 2 * 8,
            reg / 4 * 8 + thread % 4 * 2 + reg % 2};
  return {thread, reg};
}

static Action buildMove(Instruction &in, bool writes) {
  std::string shape = in.takeAny({"32x32b", "16x128b", "16x256b"});
  in.expect({"b32"});
  in.takeNumber("x");
  return [writes, shape, operand = in.operands.at(writes ? 0 : 1),
          values = in.operands[writes ? 1 : 0].registers](Warp &warp) {
    uint32_t address = warp.getUniform(operand.get()) + operand.offset;
    uint32_t firstLane = (address >> 16) - warp.index % 4 * 32U;
    require(firstLane == 0 || (firstLane == 16 && shape != "32x32b"),
            "a warp reaches for another's lanes of tensor memory");
    Cells cells(warp, warp.block, TensorMoves, address);
    for (size_t reg = 0; reg < values.size(); ++reg) {
      for (int thread = 0; thread < kLanes; ++thread) {
        auto [lane, column] = locateRegister(shape, thread, reg);
        if (uint64_t &value = warp[values[reg]][thread]; writes)
          cells.write(lane, column, value);
        else
          value = cells.read(lane, column);
      }
      if (!writes && !hasImplicitFences())
        warp.reserve(values[reg], TensorMoves);
    }
  };
}

/// Returns the blocks that an instruction works on.
static std::vector<Block *> getGroup(Warp &warp, bool isPair) {
  require(!isPair || warp.block.rank == 0, "a pair's second block issues");
  return warp.block.cluster.select(isPair ? 3 : 1 << warp.block.rank);
}

static SharedLayout getLayout(uint64_t descriptor) {
  static constexpr uint32_t kSwizzles[] = {0, 128, 64, 32};
  require(getField(descriptor, 46, 3) == 1 && getField(descriptor, 52, 10) == 0,
          "a malformed matrix descriptor");
  return {descriptor, kSwizzles[descriptor >> 62]};
}

/// Copies 32 rows of 16 bytes to each quarter of the lanes.
static Action buildCopy(Instruction &in, bool isPair) {
  in.expect({"32x128b", "warpx4"});
  return [isPair, target = in.operands.at(0), descriptor = in[1]](Warp &warp) {
    warp.forEachLane([&](int thread) {
      SharedLayout source = getLayout(warp[descriptor][thread]);
      for (Block *block : getGroup(warp, isPair)) {
        Cells cells(warp, *block, Matrices, warp.getAddress(target, thread));
        for (int lane = 0; lane < Block::kTensorLanes; ++lane) {
          uint32_t words[4];
          std::memcpy(words, source.readChunk(warp, *block, lane % 32, 0), 16);
          for (int column = 0; column < 4; ++column)
            cells.write(lane, column, words[column]);
        }
      }
    });
  };
}

/// Row r has its scales in lane r % 32 and column r / 32, in every quarter.
static void applyScales(Matrix &matrix, const Cells &cells, Type type,
                        uint32_t firstByte, uint32_t count) {
  require(firstByte % count == 0, "a scale id is out of range");
  for (size_t row = 0; row < matrix.values.size() / matrix.depth; ++row) {
    uint32_t bytes = cells.read(row % 32, row / 32);
    for (size_t quarter = 1; quarter < 4; ++quarter)
      require(cells.read(32 * quarter + row % 32, row / 32) == bytes,
              "the quarters of tensor memory have different scales");
    for (size_t k = 0; k < matrix.depth; ++k)
      matrix.at(row, k) *= decodeScale(
          type, bytes >> 8 * (firstByte + k * count / matrix.depth));
  }
}

static Type getElementType(uint32_t code, const std::string &kind) {
  using Names = std::array<const char *, 8>;
  static constexpr Names kHalves = {"f16", "bf16"}, kDense = {nullptr, "e2m1"},
                         kPadded = {"e4m3", "e5m2", nullptr,
                                    "e2m3", "e3m2", "e2m1"};
  const char *name =
      (kind == "kind::f16"                        ? kHalves
       : kind.find("f8f6f4") == std::string::npos ? kDense
                                                  : kPadded)[code];
  require(name, "an instruction descriptor has an unknown type");
  return *Type::parse(name);
}

/// Each row of A has a lane, and its elements fill one column after another.
static Matrix readOperand(const Cells &cells, Type type, uint32_t depth) {
  require(type.bits * depth == 256, "narrow elements in tensor memory");
  Matrix matrix(Block::kTensorLanes, depth);
  for (uint32_t row = 0; row < Block::kTensorLanes; ++row)
    for (uint32_t k = 0; k < depth; ++k)
      matrix.at(row, k) = type.decode(getField(
          cells.read(row, k * type.bits / 32), k * type.bits % 32, type.bits));
  return matrix;
}

static Action buildProduct(Instruction &in, bool isPair) {
  bool isScaled = in.take("block_scale");
  in.take("collector::a::discard");
  std::string kind =
      isScaled ? in.takeAny({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"})
               : in.takeAny({"kind::f16", "kind::f8f6f4"});
  uint32_t depth = kind == "kind::f16"                        ? 16
                   : kind.find("f8f6f4") != std::string::npos ? 32
                                                              : 64;
  uint32_t count = in.takeNumber("scale_vec::")
                       .value_or(depth / in.takeNumber("block").value_or(32));
  require(in.operands.size() == (isScaled ? 7 : 5), "unknown operands");
  return [=, operands = in.operands](Warp &warp) {
    require((warp.active & (warp.active - 1)) == 0,
            "several threads issue one tcgen05.mma");
    int thread = __builtin_ctz(warp.active);
    auto get = [&](size_t index) {
      return warp.getAddress(operands.at(index), thread);
    };
    auto field = [&](int first, int bits) {
      return getField(get(3), first, bits);
    };
    std::vector<Block *> group = getGroup(warp, isPair);
    uint32_t columns = field(17, 6) * 8;
    bool isValid =
        isScaled
            ? (get(3) & 0x8001E04F) == 0 &&
                  (field(23, 1) || (kind == "kind::mxf4nvf4" && count == 4))
            : (get(3) & 0xE081E07F) == 0x10 && columns % 16 == 0;
    require(isValid && field(24, 5) == 8 * group.size() && columns > 0 &&
                columns <= 256 && columns % (8 * group.size()) == 0,
            "an instruction descriptor is malformed, or not emulated");

    Type aType = getElementType(field(7, 3), kind),
         bType = getElementType(field(10, 3), kind);
    Matrix whole(0, depth);
    for (Block *block : group) {
      Matrix part = getLayout(get(2)).read(
          warp, *block, 0, columns / group.size(), bType, depth);
      whole.values.insert(whole.values.end(), part.values.begin(),
                          part.values.end());
    }
    for (Block *block : group) {
      auto getCells = [&](size_t index) {
        return Cells(warp, *block, Matrices, get(index));
      };
      Matrix a =
          operands[1].isAddress
              ? readOperand(getCells(1), aType, depth)
              : getLayout(get(1)).read(warp, *block, 0, 128, aType, depth);
      Matrix b = whole;
      if (isScaled) {
        Type scale = *Type::parse(field(23, 1) ? "ue8m0" : "ue4m3");
        applyScales(a, getCells(4), scale, field(29, 2), count);
        applyScales(b, getCells(5), scale, field(4, 2), count);
      }
      Cells sums = getCells(0);
      bool adds = get(operands.size() - 1) & 1;
      for (uint32_t row = 0; row < 128; ++row)
        for (uint32_t column = 0; column < columns; ++column)
          sums.write(row, column,
                     accumulate(adds ? kF32.decode(sums.read(row, column)) : 0,
                                a.getRow(row), b.getRow(column), depth));
    }
  };
}

static Action buildCommit(Instruction &in) {
  in.expect({"mbarrier::arrive::one", "b64"});
  in.take("shared::cluster");
  return [operand = in.operands.at(0),
          mask = in.take("multicast::cluster") ? in[1] : -1](Warp &warp) {
    Knowledge done = warp.release();
    done.ordered[warp.getAgent(Matrices)] = warp.commit(Matrices);
    warp.forEachLane([&](int lane) {
      uint64_t address = warp.getAddress(operand, lane);
      if (mask < 0)
        return warp.block.getOwner(address).getBarrier(address).arrive(done);
      for (Block *block : warp.block.cluster.select(warp[mask][lane]))
        block->getBarrier(block->getOwnAddress(address)).arrive(done);
    });
  };
}

Action ptx::buildTensorMemoryOp(Instruction &in) {
  if (in.opcode != "tcgen05")
    return {};
  bool isPair = in.takeAny({"cta_group::1", "cta_group::2"}) == "cta_group::2";
  in.isCollective = in.take("sync") && in.take("aligned");
  std::string name = in.modifiers.at(0);
  in.take(name);
  if (name == "alloc")
    return buildAllocation(in);
  if (name == "dealloc")
    return buildDeallocation(in);
  if (name == "relinquish_alloc_permit")
    return [](Warp &warp) { warp.block.mayAllocate = false; };
  if (name == "ld" || name == "st")
    return buildMove(in, name == "st");
  if (name == "wait::ld" || name == "wait::st")
    return [](Warp &warp) {
      warp.commit(TensorMoves);
      warp.wait(TensorMoves, 0);
      if (hasImplicitFences())
        fenceBeforeSync(warp);
    };
  if (name == "fence::before_thread_sync")
    return fenceBeforeSync;
  if (name == "fence::after_thread_sync")
    return fenceAfterSync;
  if (name == "cp")
    return buildCopy(in, isPair);
  if (name == "commit")
    return buildCommit(in);
  return name == "mma" ? buildProduct(in, isPair) : Action();
}
