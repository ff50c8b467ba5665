//===- Control.cpp - Branches, barriers and shuffles ----------------------===//

#include "Block.h"

using namespace ptx;

static Action buildClusterBarrier(Instruction &in) {
  in.take("aligned");
  in.isCollective = true;
  if (in.take("arrive"))
    return [releases = !in.take("relaxed")](Warp &warp) {
      Cluster &cluster = warp.block.cluster;
      warp.awaitedInCluster = cluster.barrier.arrive(
          releases ? warp.release() : Knowledge(),
          cluster.blocks.size() * warp.block.warps.size());
    };
  in.expect({"wait"});
  in.isReady = [](Warp &warp) {
    require(warp.awaitedInCluster.has_value(),
            "a wait for the cluster has no arrival");
    return warp.block.cluster.barrier.generation != warp.awaitedInCluster;
  };
  return [](Warp &warp) {
    warp.awaitedInCluster.reset();
    warp.knowledge.merge(warp.block.cluster.barrier.released);
  };
}

static Action buildBarrier(Instruction &in) {
  if (in.take("cluster"))
    return buildClusterBarrier(in);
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
      int count = operands.size() > 1
                      ? warp.getUniform(operands[1].get()) / kLanes
                      : warp.block.warps.size();
      warp.awaitedGeneration = barrier.arrive(warp.release(), count);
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
  bool mayBeRemote = in.takeAny({"shared", "shared::cta", "shared::cluster"}) ==
                     "shared::cluster";
  in.takeAny({"release", "acquire"});
  in.takeAny({"cta", "cluster"});
  in.expect({"b64"});
  if (in.take("try_wait"))
    return buildBarrierWait(in);
  if (in.take("arrive"))
    return [mayBeRemote, operand = in.operands.at(1),
            bytes = in.take("expect_tx") ? in[2] : -1,
            count = in.operands.size() > 2 ? in[2] : -1](Warp &warp) {
      warp.forEachLane([&](int lane) {
        require(count < 0 || count == bytes || uint32_t(warp[count][lane]) == 1,
                "a thread arrives several times at once");
        uint64_t address = warp.getAddress(operand, lane);
        MBarrier &barrier =
            (mayBeRemote ? warp.block.getOwner(address) : warp.block)
                .getBarrier(address);
        if (bytes >= 0)
          barrier.addBytes(uint32_t(warp[bytes][lane]));
        barrier.arrive(warp.release());
      });
    };
  if (in.takeAny({"init", "inval"}).empty())
    return {};
  return [operands = in.operands](Warp &warp) {
    warp.forEachLane([&](int lane) {
      uint32_t address =
          warp.block.getOffset(warp.getAddress(operands[0], lane));
      auto &barriers = warp.block.memoryBarriers;
      require(address % 8 == 0 && barriers.size() < kMaxBlockBarriers,
              "an mbarrier is misaligned, or one too many");
      warp.block.shared.checkBounds(address, 8);
      int agent =
          barriers
              .try_emplace(
                  address,
                  MBarrier{getAgent(
                      Barriers, warp.block.rank * size_t{kMaxBlockBarriers} +
                                    barriers.size())})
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

static Action buildFence(Instruction &in) {
  if (in.take("proxy")) {
    in.expect({"async"});
    in.takeAny({"shared::cta", "shared::cluster"});
    return
        [](Warp &warp) { warp.knowledge.fenced.merge(warp.release().ordered); };
  }
  if (in.take("mbarrier_init")) {
    in.expect({"release", "cluster"});
    return [](Warp &) {};
  }
  in.takeAny({"acq_rel", "sc"});
  if (in.takeAny({"gpu", "gl", "sys"}).empty())
    return {};
  return [](Warp &warp) {
    warp.handoff.fenced = warp.release().ordered;
    if (Handoffs *handoffs = warp.block.cluster.handoffs)
      handoffs->fence(warp.block.number, warp.handoff, warp.as(Threads).epoch);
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
  if (op == "fence" || op == "membar")
    return buildFence(in);
  if (op == "griddepcontrol") {
    bool waits = in.takeAny({"wait", "launch_dependents"}) == "wait";
    return [waits](Warp &warp) { warp.hasAwaitedLastKernel |= waits; };
  }
  if (op == "setmaxnreg") {
    in.expect({"sync", "aligned", "u32"});
    in.takeAny({"inc", "dec"});
    in.isCollective = true;
    return [](Warp &) {};
  }
  return {};
}
