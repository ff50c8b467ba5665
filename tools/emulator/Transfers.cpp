//===- Transfers.cpp - Loads, stores and copies ---------------------------===//

#include "Block.h"

#include <cstring>

using namespace ptx;

/// Takes a state space, and returns where it lies among generic addresses.
static uint64_t takeWindow(Instruction &in) {
  std::string space = in.takeAny(
      {"shared", "shared::cta", "shared::cluster", "local", "param", "global"});
  // What is stored as a parameter is an argument of a call.
  if (space == "local" || (space == "param" && in.opcode == "st"))
    return kLocalWindow;
  if (space == "param")
    return kParameterWindow;
  return space.empty() || space == "global" ? 0 : kSharedWindow;
}

static uint64_t toGeneric(uint64_t window, uint64_t address) {
  return window == 0 ? address : window + uint32_t(address);
}

static void checkAlignment(uint64_t address, size_t alignment) {
  require(address % alignment == 0, "misaligned address");
}

static uint8_t *locate(Warp &warp, int lane, uint64_t address, size_t size,
                       bool writes) {
  checkAlignment(address, size);
  uint64_t offset = getField(address, 0, 56);
  const Launch &launch = warp.block.launch;
  switch (address - offset) {
  case kSharedWindow:
    offset = warp.block.getOffset(offset);
    return writes ? warp.block.shared.write(warp.as(Threads), offset, size)
                  : const_cast<uint8_t *>(
                        warp.block.shared.read(warp.as(Threads), offset, size));
  case kLocalWindow:
    require(offset + size <= launch.kernel->localBytes,
            "local memory is out of bounds");
    return &warp.locals[lane * launch.kernel->localBytes + offset];
  case kParameterWindow:
    require(!writes && offset + size <= launch.parameters.size(),
            "a parameter is out of bounds");
    return const_cast<uint8_t *>(&launch.parameters[offset]);
  default:
    return warp.locateGlobal(address, size, writes);
  }
}

static Action buildLoadOrStore(Instruction &in) {
  bool writes = in.opcode == "st";
  in.take("nc");
  in.takeNumber("v");
  return [writes, window = takeWindow(in), type = in.takeType(),
          address = in.operands.at(writes ? 0 : 1),
          values = in.operands[writes ? 1 : 0].registers](Warp &warp) {
    size_t size = type.bits / 8;
    warp.forEachLane([&](int lane) {
      uint8_t *bytes =
          locate(warp, lane, toGeneric(window, warp.getAddress(address, lane)),
                 size * values.size(), writes);
      for (int reg : values) {
        uint64_t &value = warp[reg][lane];
        if (writes) {
          std::memcpy(bytes, &value, size);
        } else {
          std::memcpy(&value, bytes, size);
          value = type.extend(value);
        }
        bytes += size;
      }
    });
  };
}

/// The only atomic counts up, and starts again after a limit.
static Action buildAtomic(Instruction &in) {
  in.take("relaxed");
  in.takeAny({"gpu", "sys"});
  in.expect({"global", "inc", "u32"});
  return [old = in[0], operand = in.operands.at(1), limit = in[2]](Warp &warp) {
    warp.forEachLane([&](int lane) {
      uint64_t address = warp.getAddress(operand, lane);
      uint8_t *bytes = locate(warp, lane, address, 4, /*writes=*/false);
      uint32_t count = 0;
      std::memcpy(&count, bytes, 4);
      uint32_t next = count >= uint32_t(warp[limit][lane]) ? 0 : count + 1;
      std::memcpy(bytes, &next, 4);
      warp[old][lane] = count;
      warp.block.cluster.handoffs->updateAtomic(warp.block.number, warp.handoff,
                                                address);
    });
  };
}

/// Lane 8i + r addresses row r of matrix i. A quad of lanes holds each row,
/// or if the matrix is transposed, each column.
static Action buildMatrixTransfer(Instruction &in) {
  bool writes = in.opcode == "stmatrix";
  in.expect({"sync", "aligned"});
  // A row of 16 narrow elements becomes 16 bytes, each with one in its low
  // bits.
  int width = in.take("b4x16_p64") ? 4 : in.take("b6x16_p32") ? 6 : 8;
  in.expect({width < 8 ? "m8n16" : "m8n8", width < 8 ? "b8x16" : "b16"});
  in.takeNumber("x");
  in.isCollective = true;
  bool transposes = !writes && width == 8 && in.take("trans");
  return [writes, width, transposes, window = takeWindow(in),
          address = in.operands.at(writes ? 0 : 1),
          matrices = in.operands[writes ? 1 : 0].registers](Warp &warp) {
    std::vector<uint8_t *> rows;
    rows.reserve(8 * matrices.size());
    for (size_t lane = 0; lane < 8 * matrices.size(); ++lane)
      rows.push_back(locate(warp, lane,
                            toGeneric(window, warp.getAddress(address, lane)),
                            16, writes));
    for (size_t i = 0; i < matrices.size(); ++i) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        uint8_t *bytes = rows[8 * i + lane / 4] + lane % 4 * width / 2;
        uint64_t &value = warp[matrices[i]][lane];
        if (writes) {
          std::memcpy(bytes, &value, 4);
          continue;
        }
        uint32_t packed = value = 0;
        std::memcpy(&packed, bytes, width / 2);
        for (size_t k = 0; transposes && k < 2; ++k)
          std::memcpy(reinterpret_cast<uint8_t *>(&packed) + 2 * k,
                      rows[8 * i + lane % 4 * 2 + k] + lane / 4 * 2, 2);
        for (int k = 0; k < 4; ++k)
          value |= getField(packed, k * width, width) << 8 * k;
      }
    }
  };
}

//===----------------------------------------------------------------------===//
// Asynchronous copies
//===----------------------------------------------------------------------===//

static Action buildSmallCopy(Instruction &in) {
  bool bypassesCache = in.takeAny({"ca", "cg"}) == "cg";
  takeWindow(in);
  in.expect({"global"});
  return [bypassesCache, operands = in.operands](Warp &warp) {
    warp.forEachLane([&](int lane) {
      uint32_t target =
          warp.block.getOffset(warp.getAddress(operands[0], lane));
      uint64_t source = warp.getAddress(operands[1], lane);
      uint32_t size = warp[operands[2].get()][lane];
      uint32_t taken = warp[operands.back().get()][lane];
      require(taken <= size && (size == 16 || !bypassesCache), "bad copy size");
      checkAlignment(target | source, size);
      uint8_t *bytes = warp.block.shared.write(warp.as(Copies), target, size);
      std::memset(bytes, 0, size);
      if (taken > 0)
        std::memcpy(bytes, warp.locateGlobal(source, taken, false), taken);
    });
  };
}

/// Copies a box. What lies outside the tensor is zero. Returns the bytes that
/// count towards the barrier.
static size_t copyBox(Warp &warp, WatchedMemory &shared, const Accessor &who,
                      const TensorMap &map, uint32_t target, int32_t x,
                      int32_t y) {
  // Each 16 elements of 4 or 6 bits are padded to 16 bytes.
  size_t perChunk = 128 / std::max(map.elementBits, 8U);
  size_t chunkBytes = perChunk * map.elementBits / 8;
  size_t chunks = map.box[0] / perChunk;
  checkAlignment(target, std::max(128U, 8 * map.swizzleBytes));
  checkAlignment(x, map.elementBits < 8 ? 128 : perChunk);
  int64_t rowBytes = map.sizes[0] * map.elementBits / 8;
  for (size_t i = 0; i < map.box[1] * chunks; ++i) {
    uint8_t *bytes =
        shared.write(who, swizzle(target + 16 * i, map.swizzleBytes), 16);
    std::memset(bytes, 0xFF, 16);
    std::memset(bytes, 0, chunkBytes);
    uint64_t row = y + i / chunks;
    int64_t first = int64_t{x} * map.elementBits / 8 + i % chunks * chunkBytes;
    if (row >= map.sizes[1] || first < 0 || first >= rowBytes)
      continue;
    size_t count = std::min<size_t>(chunkBytes, rowBytes - first);
    std::memcpy(bytes,
                warp.locateGlobal(map.address + row * map.rowStride + first,
                                  count, false),
                count);
  }
  return map.box[1] * chunks * chunkBytes;
}

static Action buildBulkCopy(Instruction &in) {
  bool isTensor = in.take("tensor") && in.take("2d");
  in.take("tile");
  takeWindow(in);
  in.expect({"global", "mbarrier::complete_tx::bytes"});
  // A pair's copy may signal the other block's barrier.
  bool isPair = in.takeAny({"cta_group::1", "cta_group::2"}) == "cta_group::2";
  bool multicasts = in.take("multicast::cluster");
  return [isTensor, isPair, multicasts, operands = in.operands](Warp &warp) {
    auto copyTo = [&](Block &block, int lane, uint32_t target,
                      uint32_t signal) {
      MBarrier &barrier =
          (isPair ? block.getOwner(signal) : block).getBarrier(signal);
      Accessor who{{barrier.agent, barrier.phases + 1},
                   warp.knowledge.ordered,
                   &warp.knowledge.fenced};
      uint64_t source = warp.getAddress(operands[1], lane);
      target = block.getOffset(target);
      size_t size = 0;
      if (isTensor) {
        TensorMap map;
        std::memcpy(&map, locate(warp, lane, source, 64, false), sizeof(map));
        const std::vector<int> &corner = operands[1].registers;
        size = copyBox(warp, block.shared, who, map, target,
                       warp[corner.at(1)][lane], warp[corner.at(2)][lane]);
      } else {
        size = uint32_t(warp[operands[2].get()][lane]);
        checkAlignment(target | source | size, 16);
        std::memcpy(block.shared.write(who, target, size),
                    warp.locateGlobal(source, size, false), size);
      }
      barrier.addBytes(-size);
    };
    warp.forEachLane([&](int lane) {
      uint32_t target = warp.getAddress(operands[0], lane);
      uint32_t signal = warp.getAddress(operands.at(isTensor ? 2 : 3), lane);
      if (!multicasts)
        return copyTo(warp.block.getOwner(target), lane, target, signal);
      for (Block *block :
           warp.block.cluster.select(warp[operands.back().get()][lane]))
        copyTo(*block, lane, block->getOwnAddress(target),
               block->getOwnAddress(signal));
    });
  };
}

static Action buildAsyncCopy(Instruction &in) {
  in.expect({"async"});
  if (in.take("bulk"))
    return buildBulkCopy(in);
  if (in.take("commit_group"))
    return [](Warp &warp) { warp.commit(Copies); };
  if (in.take("wait_group"))
    return [allowed = in[0]](Warp &warp) {
      warp.wait(Copies, warp.getUniform(allowed));
    };
  if (!in.take("mbarrier"))
    return buildSmallCopy(in);
  in.expect({"arrive", "noinc", "b64"});
  takeWindow(in);
  return [address = in.operands.at(0)](Warp &warp) {
    Knowledge copies;
    copies.ordered[warp.getAgent(Copies)] = warp.commit(Copies);
    warp.forEachLane([&](int lane) {
      warp.block.getBarrier(warp.getAddress(address, lane)).arrive(copies);
    });
  };
}

Action ptx::buildTransfer(Instruction &in) {
  const std::string &op = in.opcode;
  if (op == "ld" || op == "st")
    return buildLoadOrStore(in);
  if (op == "ldmatrix" || op == "stmatrix")
    return buildMatrixTransfer(in);
  if (op == "cp")
    return buildAsyncCopy(in);
  if (op == "atom")
    return buildAtomic(in);
  if (op == "mapa") {
    in.expect({"shared::cluster"});
    in.takeType();
    return [result = in[0], address = in[1], rank = in[2]](Warp &warp) {
      warp.forEachLane([&](int lane) {
        warp[result][lane] = warp.block.getOffset(warp[address][lane]) |
                             uint32_t(warp[rank][lane]) << kSharedAddressBits;
      });
    };
  }
  if (op != "cvta")
    return {};
  in.expect({"u64"});
  return [narrows = in.take("to"), window = takeWindow(in), result = in[0],
          source = in[1]](Warp &warp) {
    warp.forEachLane([&](int lane) {
      warp[result][lane] = warp[source][lane] + (narrows ? -window : window);
    });
  };
}
