//===- TensorCores.cpp - mma and wgmma ------------------------------------===//
//
// The layouts are those of "Matrix Fragments" in the PTX specification, where a
// lane's group is `lane / 4`, and its place in the group `lane % 4`.
//
//===----------------------------------------------------------------------===//

#include "Matrices.h"

#include <cmath>
#include <cstdio>
#include <cstring>

using namespace ptx;

/// What the DeepSeek-V3 report found of FP8 sums on Hopper. Ada is taken to be
/// the same.
static constexpr int kNarrowFractionBits = 13;

uint32_t ptx::accumulate(double sum, const double *a, const double *b,
                         size_t depth, int fractionBits) {
  double largest = std::abs(sum), exact = sum;
  for (size_t k = 0; k < depth; ++k) {
    largest = std::max(largest, std::abs(a[k] * b[k]));
    exact += a[k] * b[k];
  }
  if (largest == 0 || !std::isfinite(exact))
    return kF32.encode(exact);

  double toUnits = std::ldexp(1.0, fractionBits - std::ilogb(largest));
  auto units = int64_t(sum * toUnits);
  for (size_t k = 0; k < depth; ++k)
    units += int64_t(a[k] * b[k] * toUnits);
  uint32_t bits = kF32.encode(units / toUnits);
  double rounded = std::abs(kF32.decode(bits));
  bits -= std::isfinite(rounded) && rounded > std::abs(units / toUnits) ? 1 : 0;
  return bits & ~0U << std::max(kF32.mantissaBits - fractionBits, 0);
}

const uint8_t *SharedLayout::readChunk(Warp &warp, Block &block, uint32_t row,
                                       uint32_t index) const {
  uint32_t inAtom = swizzleBytes ? row % 8 * swizzleBytes + index * 16
                                 : row % 8 * 16 + index * leadingOffset;
  return block.shared.read(
      warp.as(Matrices),
      swizzle(start + row / 8 * strideOffset + inAtom, swizzleBytes), 16);
}

Matrix SharedLayout::read(Warp &warp, Block &block, uint32_t firstRow,
                          uint32_t rows, Type type, uint32_t depth) const {
  Matrix matrix(rows, depth);
  for (uint32_t i = 0; i < 2 * rows; ++i) {
    unsigned __int128 chunk = 0;
    std::memcpy(&chunk, readChunk(warp, block, firstRow + i / 2, i % 2), 16);
    for (uint32_t k = 0; k < depth / 2; ++k, chunk >>= type.bits)
      matrix.at(i / 2, i % 2 * depth / 2 + k) =
          type.decode(getField(chunk, 0, type.bits));
  }
  return matrix;
}

namespace {
struct Shape {
  explicit Shape(Instruction &in) {
    for (const std::string &modifier : in.modifiers)
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
      if (std::sscanf(modifier.c_str(), "m%un%uk%u", &m, &n, &k) == 3 &&
          in.take(modifier))
        return;
    throw Fault("lacks a shape");
  }
  uint32_t m = 0, n = 0, k = 0;
};
} // namespace

/// Reads the fragments of A, which has 16 rows, or of B, which has 8.
static Matrix readFragments(Warp &warp, const std::vector<int> &registers,
                            Type type, uint32_t depth) {
  size_t halves = registers.size() / 2, perRegister = depth / 8;
  int width = 32 / perRegister;
  // In a byte, E2M1 takes the middle bits and six bits take the low ones.
  int shift = type.bits == 4 && width == 8 ? 2 : 0;
  Matrix matrix(8 * halves, depth);
  for (size_t reg = 0; reg < registers.size(); ++reg) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      for (size_t i = 0; i < perRegister; ++i) {
        uint64_t container =
            getField(warp[registers[reg]][lane], i * width, width);
        uint64_t code = getField(container, shift, type.bits);
        require(code << shift == container, "an element's padding is not zero");
        matrix.at(lane / 4 + reg % halves * 8,
                  reg / halves * depth / 2 + lane % 4 * perRegister + i) =
            type.decode(code);
      }
    }
  }
  return matrix;
}

/// Sets `d` to `c` plus the products of a warp's 16 rows. An empty `c` is zero.
static void multiply(Warp &warp, const std::vector<int> &d,
                     const std::vector<int> &c, const Matrix &a,
                     const Matrix &b, bool isNarrow) {
  for (size_t i = 0; i < d.size(); ++i) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      double sum = c.empty() ? 0 : kF32.decode(warp[c[i]][lane]);
      const double *row = a.getRow(lane / 4 + i / 2 % 2 * 8);
      const double *column = b.getRow(i / 4 * 8 + lane % 4 * 2 + i % 2);
      warp[d[i]][lane] =
          isNarrow ? accumulate(sum, row, column, a.depth, kNarrowFractionBits)
                   : accumulate(sum, row, column, a.depth);
    }
  }
}

/// A row's scales come from its quad: A's from the pair of lanes that the
/// selector names, and B's from one lane.
static void applyScales(Warp &warp, Matrix &matrix, Type type, uint32_t count,
                        const Operand &data, const Operand &selector) {
  size_t halves = matrix.values.size() / matrix.depth / 8;
  uint16_t firstByte = warp.getUniform(selector.registers.at(0));
  uint16_t thread = warp.getUniform(selector.registers.at(1));
  require(firstByte % count == 0 && firstByte < 4 && thread * halves < 4,
          "a scale selector is out of range");
  for (size_t row = 0; row < 8 * halves; ++row) {
    uint64_t bytes = warp[data.get()][row % 8 * 4 + thread * halves + row / 8];
    for (size_t k = 0; k < matrix.depth; ++k)
      matrix.at(row, k) *= decodeScale(
          type, bytes >> 8 * (firstByte + k * count / matrix.depth));
  }
}

static Action buildWarpProduct(Instruction &in) {
  in.expect({"sync", "aligned", "row", "col", "f32", "f32"});
  in.isCollective = true;
  Shape shape(in);
  Type aType = in.takeType(), bType = in.takeType(), scaleType = kF32;
  int scaleCount = 0;
  if (in.take("block_scale")) {
    in.takeAny({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"});
    scaleCount = in.takeNumber("scale_vec::").value();
    scaleType = in.takeType();
  }
  require(shape.m == 16 && shape.n == 8 &&
              in.operands.at(1).registers.size() == 4,
          "unknown shape");
  return [=, operands = in.operands](Warp &warp) {
    Matrix a = readFragments(warp, operands[1].registers, aType, shape.k);
    Matrix b = readFragments(warp, operands[2].registers, bType, shape.k);
    if (scaleCount > 0) {
      applyScales(warp, a, scaleType, scaleCount, operands.at(4),
                  operands.at(5));
      applyScales(warp, b, scaleType, scaleCount, operands.at(6),
                  operands.at(7));
    }
    multiply(warp, operands[0].registers, operands[3].registers, a, b,
             aType.bits == 8 && scaleCount == 0);
  };
}

static SharedLayout getGroupLayout(Warp &warp, const Operand &operand) {
  static constexpr uint32_t kSwizzles[] = {0, 128, 64, 32};
  uint64_t descriptor = warp.getUniform(operand.get());
  return {descriptor, kSwizzles[descriptor >> 62]};
}

/// Each warp of a group computes its own 16 rows.
static Action buildGroupProduct(Instruction &in) {
  in.expect({"f32"});
  Shape shape(in);
  Type aType = in.takeType(), bType = in.takeType();
  require(shape.m == 64 && shape.k * aType.bits == 256 &&
              in.operands.at(0).registers.size() == shape.n / 2,
          "unknown shape");
  return [=, operands = in.operands](Warp &warp) {
    for (size_t i = 4; i < operands.size(); ++i)
      require(warp.getUniform(operands[i].get()) == (i < 6 ? 1 : 0),
              "an operand is negated or transposed");
    const std::vector<int> &d = operands[0].registers,
                           &held = operands[1].registers;
    Matrix a = held.size() > 1
                   ? readFragments(warp, held, aType, shape.k)
                   : getGroupLayout(warp, operands[1])
                         .read(warp, warp.block, warp.index % 4 * 16, 16, aType,
                               shape.k);
    Matrix b = getGroupLayout(warp, operands[2])
                   .read(warp, warp.block, 0, shape.n, bType, shape.k);
    bool adds = warp.getUniform(operands[3].get()) & 1;
    multiply(warp, d, adds ? d : std::vector<int>(), a, b, aType.bits == 8);

    for (const std::vector<int> *registers : {&d, &held}) {
      for (int reg : registers->size() > 1 ? *registers : std::vector<int>()) {
        require(warp.fencesAtWrite[reg] < warp.matrixFences,
                "a register is written after the last wgmma.fence");
        warp.reserve(reg, Matrices);
      }
    }
  };
}

Action ptx::buildMatrixOp(Instruction &in) {
  if (in.opcode == "mma")
    return buildWarpProduct(in);
  if (in.opcode != "wgmma")
    return {};
  in.expect({"sync", "aligned"});
  in.isCollective = true;
  if (in.take("fence"))
    return [](Warp &warp) { ++warp.matrixFences; };
  if (in.take("commit_group"))
    return [](Warp &warp) { warp.commit(Matrices); };
  if (in.take("wait_group"))
    return [allowed = in[0]](Warp &warp) {
      warp.wait(Matrices, warp.getUniform(allowed));
    };
  return in.take("mma_async") ? buildGroupProduct(in) : Action();
}
