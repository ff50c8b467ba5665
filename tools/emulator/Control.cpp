//===- Control.cpp - Branches, barriers and shuffles ----------------------===//

#include "Block.h"

using namespace ptx;

static Action buildBarrier(Instruction &in) {
  in.take("cta");
  if (in.take("warp")) {
    in.expect({"sync"});
    in.isCollective = true;
    return [](Warp &) {};
  }
  in.expect({"sync"});
  in.take("aligned");
  in.isCollective = true;
  in.isReady = [operands = in.operands](Warp &warp) {
    auto &barrier =
        warp.block.namedBarriers.at(warp.getUniform(operands[0].get()));
    if (!warp.awaitedGeneration) {
      warp.awaitedGeneration = barrier.generation;
      barrier.arriving.merge(warp.release());
      int count = operands.size() > 1
                      ? warp.getUniform(operands[1].get()) / kLanes
                      : warp.block.warps.size();
      if (++barrier.arrived == count)
        barrier = {0, barrier.generation + 1, {}, barrier.arriving};
    }
    return barrier.generation != warp.awaitedGeneration;
  };
  return [id = in[0]](Warp &warp) {
    warp.awaitedGeneration.reset();
    warp.knowledge.merge(
        warp.block.namedBarriers[warp.getUniform(id)].released);
  };
}

static Action buildBarrierWait(Instruction &in) {
  // The instruction may block for as long as it likes, so here it never fails.
  in.expect({"parity"});
  in.isReady = [address = in.operands.at(1), parity = in[2]](Warp &warp) {
    return warp.block
                   .getBarrier(warp.getUniform(address.get()) + address.offset)
                   .phases %
               2 !=
           uint32_t(warp.getUniform(parity));
  };
  return [done = in[0], address = in.operands[1]](Warp &warp) {
    warp.knowledge.merge(
        warp.block.getBarrier(warp.getUniform(address.get()) + address.offset)
            .released);
    warp.forEachLane([&](int lane) { warp[done][lane] = 1; });
  };
}

static Action buildMBarrier(Instruction &in) {
  in.takeAny({"shared", "shared::cta"});
  in.expect({"b64"});
  if (in.take("try_wait"))
    return buildBarrierWait(in);
  if (in.take("arrive"))
    return [address = in.operands.at(1),
            bytes = in.take("expect_tx") ? in[2] : -1](Warp &warp) {
      warp.forEachLane([&](int lane) {
        MBarrier &barrier =
            warp.block.getBarrier(warp.getAddress(address, lane));
        if (bytes >= 0)
          barrier.addBytes(uint32_t(warp[bytes][lane]));
        barrier.arrive(warp.release());
      });
    };
  if (in.takeAny({"init", "inval"}).empty())
    return {};
  return [operands = in.operands](Warp &warp) {
    warp.forEachLane([&](int lane) {
      uint32_t address = warp.getAddress(operands[0], lane);
      auto &barriers = warp.block.memoryBarriers;
      require(address % 8 == 0 && barriers.size() < kMaxBarriers,
              "an mbarrier is misaligned, or one too many");
      warp.block.shared.checkBounds(address, 8);
      int agent =
          barriers
              .try_emplace(address,
                           MBarrier{getAgent(Barriers, barriers.size())})
              .first->second.agent;
      uint32_t count = operands.size() > 1 ? warp[operands[1].get()][lane] : 0;
      barriers.at(address) = {agent, count, count};
    });
  };
}

static Action buildShuffle(Instruction &in) {
  in.expect({"sync", "b32"});
  in.isCollective = true;
  std::string mode = in.takeAny({"idx", "bfly"});
  return [isButterfly = mode == "bfly", result = in.operands[0], value = in[1],
          selector = in[2], limits = in[3]](Warp &warp) {
    require(warp.getUniform(limits) == 31, "a shuffle is cut into segments");
    std::array<uint64_t, kLanes> values;
    std::copy_n(warp[value], kLanes, values.begin());
    warp.forEachLane([&](int lane) {
      int source = (warp[selector][lane] ^ (isButterfly ? lane : 0)) % kLanes;
      require(warp.active >> source & 1, "a shuffle reads a thread that ended");
      warp[result.get()][lane] = values[source];
      if (result.registers.size() > 1)
        warp[result.registers[1]][lane] = 1;
    });
  };
}

/// The only function is `__assertfail`, whose first argument is its message.
static Action buildCall(Instruction &in) {
  in.take("uni");
  require(in.operands.at(0).name == "__assertfail", "unknown function");
  return [parameter = in[1]](Warp &warp) {
    int lane = __builtin_ctz(warp.active);
    uint64_t address = 0;
    std::copy_n(&warp.locals[lane * (warp.locals.size() / kLanes) +
                             warp[parameter][lane]],
                8, reinterpret_cast<uint8_t *>(&address));
    throw Fault("Assertion `" +
                std::string(reinterpret_cast<char *>(
                    getGlobalMemory().locate(address, 1))) +
                "` failed.");
  };
}

Action ptx::buildControl(Instruction &in) {
  const std::string &op = in.opcode;
  if (op == "bra") {
    in.take("uni");
    return [](Warp &warp) { warp.jump(warp.getInstruction().branchTarget); };
  }
  if (op == "ret" || op == "exit")
    return [](Warp &warp) {
      warp.jump(warp.block.launch.kernel->instructions.size());
    };
  if (op == "trap")
    return [](Warp &) { throw Fault("trap"); };
  if (op == "call")
    return buildCall(in);
  if (op == "bar" || op == "barrier")
    return buildBarrier(in);
  if (op == "mbarrier")
    return buildMBarrier(in);
  if (op == "shfl")
    return buildShuffle(in);
  if (op == "elect") {
    in.expect({"sync"});
    in.isCollective = true;
    return [elected = in.operands.at(0).registers.at(1)](Warp &warp) {
      warp.forEachLane([&](int lane) { warp[elected][lane] = lane == 0; });
    };
  }
  if (op == "fence" && in.take("proxy")) {
    in.expect({"async"});
    in.take("shared::cta");
    return
        [](Warp &warp) { warp.knowledge.fenced.merge(warp.release().ordered); };
  }
  if (op == "setmaxnreg") {
    in.expect({"sync", "aligned", "u32"});
    in.takeAny({"inc", "dec"});
    in.isCollective = true;
    return [](Warp &) {};
  }
  return {};
}
