"""Libraries from fpq-compile, called from C."""

import subprocess

import numpy as np
import pytest

import gpu
import oracle
import tiny
from demo import generation
from fpq import export, open_checkpoint, save
from harness import BIN, DTYPES, Module, call, save_inputs

pytestmark = pytest.mark.unsanitized

MODULE = """
func.func @main(%x: tensor<?x64xf32>, %bias: f32) -> (tensor<?x512xf32>, index) {
  %w = fpq.constant [dense<"0xCODES"> : tensor<512x32xi8>,
                     dense<127> : tensor<512x2xi8>]
      : !fpq.tensor<512x64xf32, mxfp4>
  %c0 = arith.constant 0 : index
  %m = tensor.dim %x, %c0 : tensor<?x64xf32>
  %c = tensor.splat %bias[%m] : tensor<?x512xf32>
  %y = fpq.matmul ins(%x, %w : tensor<?x64xf32>, !fpq.tensor<512x64xf32, mxfp4>)
                  outs(%c : tensor<?x512xf32>) -> tensor<?x512xf32>
  return %y, %m : tensor<?x512xf32>, index
}
func.func @pick(%x: tensor<4xf32>, %i: index) -> tensor<1xf32> {
  %y = tensor.extract_slice %x[%i] [1] [1] : tensor<4xf32> to tensor<1xf32>
  return %y : tensor<1xf32>
}
""".replace("CODES", "".join(f"{n % 4}{n % 4}" * 32 for n in range(512)))
PROLOGUE = r"""
#include "libq.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static float ones[3 * 64];
static FpqArray x = {ones, FpqF32, 2, {3, 64}, 0};

static void say(const char *error) { puts(error ? error : "ok"); }

/* Column n has 64 weights of n % 4 / 2. */
static void *multiply(void *bias) {
  FpqArray y = {0};
  int64_t rows = 0;
  const char *error = q_main(&x, (float)(size_t)bias, &y, &rows);
  for (int i = 0; !error && i < 3 * 512; ++i)
    if (rows != 3 || ((float *)y.data)[i] != (size_t)bias + i % 4 * 32)
      error = "wrong";
  q_free(&y);
  return (void *)error;
}
"""


def build(folder, body, *flags, output="libq.so", module=MODULE, more=""):
    process = call("fpq-compile", "-", *flags, "-o", folder / output, text=module)
    assert process.returncode == 0, process.stderr
    fill = "for (int i = 0; i < 3 * 64; ++i) ones[i] = 1;"
    (folder / "main.c").write_text(
        f"{PROLOGUE}{more}\nint main(void) {{ {fill} {body} }}"
    )
    libraries = ["-L.", "-lq", "-Wl,-rpath,$ORIGIN"]
    if output.endswith(".o"):
        libraries = [output, gpu.BUILD / "lib" / "libFPQRuntime.a", "-lstdc++", "-lm"]
    strict = "-std=c99", "-Wall", "-Wextra", "-Werror", "-Wno-unused-function"
    subprocess.run(["cc", *strict, "main.c", *libraries], cwd=folder, check=True)


def say(folder, *launcher, env=None):
    command = [*launcher, "./a.out"]
    return subprocess.check_output(command, cwd=folder, env=env, text=True).splitlines()


THREADS = """
static void *repeat(void *bias) {
  void *error = 0;
  for (int i = 0; i < 2000 && !error; ++i)
    error = multiply(bias);
  return error;
}
static void loop(void *tiles, void (*task)(void *, int64_t), void *data,
                 int64_t count) {
  for (*(int64_t *)tiles = count; count-- > 0;)
    task(data, count);
}
"""


@pytest.mark.parametrize("output", ["libq.so", "libq.o"])
def test_threads_and_the_hosts_loop(output, tmp_path):
    body = """
      pthread_t threads[4];
      void *error;
      for (size_t i = 0; i < 4; ++i) pthread_create(&threads[i], 0, repeat, (void *)i);
      for (size_t i = 0; i < 4; ++i) pthread_join(threads[i], &error), say(error);
      int64_t tiles = 0;
      q_set_loop(loop, &tiles);
      say(multiply(0));
      say(tiles > 1 ? 0 : "the loop was not used");"""
    build(tmp_path, body, output=output, more=THREADS)
    assert say(tmp_path) == ["ok"] * 6
    assert b"LLVM" not in subprocess.check_output(["ldd", tmp_path / "a.out"])


LEAKY = """
func.func @half(%x: tensor<?x64xf32>, %i: index)
    -> (tensor<1x64xf32>, tensor<?x64xf32>) {
  %q = fpq.quantize %x : tensor<?x64xf32> -> !fpq.tensor<?x64xf32, nvfp4>
  %y = fpq.dequantize %q : !fpq.tensor<?x64xf32, nvfp4> -> tensor<?x64xf32>
  %z = tensor.extract_slice %y[%i, 0] [1, 64] [1, 1]
      : tensor<?x64xf32> to tensor<1x64xf32>
  return %z, %y : tensor<1x64xf32>, tensor<?x64xf32>
}"""


def test_calls_leak_nothing(tmp_path):
    """Every other call of `half` fails while it holds buffers."""
    body = """
      size_t before = 0, failures = 0;
      for (int i = -1000; i < 100000; ++i) {
        FpqArray y = {0}, z = {0};
        before = i ? before : mallinfo2().uordblks;
        failures += multiply(0) != 0;
        failures += q_half(&x, i & 1 ? 3 : 0, &y, &z) != 0;
        q_free(&y), q_free(&z);
      }
      printf("%zu %d", failures, mallinfo2().uordblks > before + 4096);"""
    build(tmp_path, body, module=MODULE + LEAKY, more="#include <malloc.h>")
    assert say(tmp_path) == ["50500 0"]


def test_failed_calls_free_the_gpu(tmp_path):
    body = (
        DEVICE
        + """
      for (int i = 0; i < 300; ++i) q_half(&x, 3, &y, &y);
      say(q_half(&x, 3, &y, &y));"""
    )
    build(tmp_path, body, "--target=sm_89", module=MODULE + LEAKY)
    _, last = say(tmp_path, env=gpu.emulating(89, memory=100_000))
    assert last.endswith("offset 3, size 1 and stride 1, in a dimension of 3")


def test_threads_that_cannot_start(tmp_path):
    body = """
      struct rlimit room = {300 << 20, 300 << 20};
      setrlimit(RLIMIT_AS, &room);
      q_set_threads(1 << 30);
      say(multiply(0));"""
    build(tmp_path, body, more="#include <sys/resource.h>")
    assert say(tmp_path) == ["ok"]


def test_wrong_calls_return_errors(tmp_path):
    body = """
      FpqArray y, four = {ones, FpqF32, 1, {4}, 0};
      say(q_main(0, 0, &y, 0));
      say(q_main(&x, 0, &y, 0));
      say(q_pick(&x, 0, &y));
      say(q_pick(&four, 4, &y));
      four.element = FpqI32; say(q_pick(&four, 0, &y));
      four.element = FpqF32; four.data = 0; say(q_pick(&four, 0, &y));
      x.sizes[1] = 63; say(multiply(0));
      x.sizes[1] = 64; x.sizes[0] = -3; say(multiply(0));
      x.sizes[0] = 3; say(multiply(0));"""
    build(tmp_path, body)
    assert say(tmp_path) == [
        "q_main: argument 0 is null",
        "q_main: result 1 is null",
        "q_pick: argument 0 must be 4xf32, but is 3x64xf32",
        "q_pick: <stdin>:14:8: a slice runs past its tensor:"
        " offset 4, size 1 and stride 1, in a dimension of 4",
        "q_pick: argument 0 must be 4xf32, but is 4xi32",
        "q_pick: argument 0 has null data",
        "q_main: argument 0 must be ?x64xf32, but is 3x63xf32",
        "q_main: argument 0 must be ?x64xf32, but is -3x64xf32",
        "ok",
    ]


def test_processor_that_lacks_the_instructions(tmp_path):
    build(tmp_path, "say(multiply(0));", "--cpu=skylake-avx512")
    (message,) = say(tmp_path, "qemu-x86_64", "-cpu", "Haswell")
    assert "this processor lacks avx512f" in message


def test_side_file(tmp_path):
    other = f"--side-file={tmp_path}/other", "-o", tmp_path / "other.o"
    call("fpq-compile", "-", *other, text=MODULE.replace("33", "34"))
    names = "absent", "main.c", "other", "short", "q.weights"
    loads = "".join(f'say(q_load_weights("{name}"));' for name in names)
    body = f"say(multiply(0)); {loads} say(multiply(0));"
    build(tmp_path, body, f"--side-file={tmp_path}/q.weights")
    (tmp_path / "short").write_bytes((tmp_path / "q.weights").read_bytes()[:-1])
    assert say(tmp_path) == [
        "q_main: the weights have not been loaded",
        "absent: No such file or directory",
        "main.c: this is no file of fpq's weights",
        "other: these weights were written with another library",
        "short: the file is truncated, or has grown",
        "ok",
        "ok",
    ]


def test_names_stay_names(tmp_path):
    names = ["a.b", "a_b", "free", r"*/\0A#error \22\E2\82\AC", "0"]
    functions = "".join(
        f'func.func @"{name}"() -> i32'
        f" {{ %0 = arith.constant {i} : i32 return %0 : i32 }}"
        for i, name in enumerate(names)
    )
    symbols = "a_b", "a_b_", "free_", "____error_____", "0"
    calls = "".join(f'q_{symbol}(&i); printf("%d", i);' for symbol in symbols)
    build(tmp_path, f"int32_t i; {calls}", module=MODULE + functions)
    assert say(tmp_path) == ["01234"]


def test_a_users_header_is_kept(tmp_path):
    (tmp_path / "libq.h").write_text("mine")
    process = call("fpq-compile", "-", "-o", tmp_path / "libq.so", text=MODULE)
    assert process.returncode == 1 and "which fpq did not write" in process.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


DEVICE = """
  void *cuda = dlopen("libcuda.so.1", RTLD_NOW), *context;
  #define CU(name, ...) ((int (*)())dlsym(cuda, #name))(__VA_ARGS__)
  FpqArray y;
  int64_t rows;
  float last;
  void *pool;
  int properties[22] = {1, 0, 1};
  CU(cuInit, 0), CU(cuDevicePrimaryCtxRetain, &context, 0);
  CU(cuCtxSetCurrent, context);
  CU(cuMemPoolCreate, &pool, properties);
  CU(cuMemAllocFromPoolAsync, &x.data, sizeof(ones), pool, NULL);
  CU(cuMemcpyHtoDAsync_v2, x.data, ones, sizeof(ones), NULL);
  say(q_main(&x, 5, &y, &rows));
  CU(cuMemcpyDtoHAsync_v2, &last, (float *)y.data + 3 * 512 - 1, sizeof(last), NULL);
  CU(cuStreamSynchronize, NULL);
  q_free(&y);
  printf("%g", last);
"""


def test_library_for_a_gpu(tmp_path):
    build(tmp_path, DEVICE, "--target=sm_89")
    assert say(tmp_path, env=gpu.environment("sm_89")) == ["ok", "101"]


@pytest.mark.parametrize(
    ("result", "complaint"),
    [("{fpq.updates = 1}", "must be the index"), ('{fpq.updates = "x"}', "the index")],
)
def test_update_of_no_argument(result, complaint):
    text = f"""func.func @f(%x: tensor<4xf32>) -> (tensor<4xf32> {result}) {{
      return %x : tensor<4xf32> }}"""
    process = call("fpq-compile", "-", "--emit=asm", text=text)
    assert process.returncode == 1 and complaint in process.stderr


def test_update_of_another_size(tmp_path):
    module, x = Module(), np.ones(4, np.float32)
    module.argument(x[:2], dynamic=True)
    module.result(module.argument(x, dynamic=True), "tensor<?xf32>")
    text = str(module).replace("xf32>) {", "xf32> {fpq.updates = 0}) {")
    process = call("fpq-run", "-", *save_inputs(tmp_path, module.inputs), text=text)
    assert process.returncode == 1 and "disagree on a size" in process.stderr


def test_generation_from_c(tmp_path):
    """Each step must find in the cache what all steps before it wrote."""
    text = (tiny.INPUTS / "llama.mlir").read_text()
    weights = tiny.Weights(text, "none", None)
    for array in weights.arrays.values():
        array[:] = array.astype(DTYPES["bf16"])
    named = {
        name.split("__")[0]: array.astype(DTYPES["bf16"])
        for name, array in weights.arrays.items()
    }
    config = {"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 72}
    config |= {"num_attention_heads": 6, "num_key_value_heads": 2}
    config["intermediate_size"] = len(weights["up_proj.weight"])
    config |= {
        "vocab_size": len(weights["lm_head.weight"]),
        "tie_word_embeddings": True,
    }
    save(tmp_path / "floats", named, config=config)
    model = open_checkpoint(tmp_path / "floats")
    module = export.write_module(model, 24)
    sizes = []
    for text in (module.replace("func @prefill", "func private @prefill"), module):
        flags = f"--side-file={tmp_path}/w", "--quantize=embeddings=true", "--emit=llvm"
        process = call("fpq-compile", "-", f"--weights={model.path}", *flags, text=text)
        assert process.returncode == 0, process.stderr
        sizes.append((tmp_path / "w").stat().st_size)
    assert sizes[0] == sizes[1], "both functions read one copy of each weight"
    generation.build(BIN, tmp_path, model, "weights=mxfp4", context=24)
    generation.write_vocabulary(tmp_path, (f"{token} " for token in range(101)))

    table, tokens = weights["lm_head.weight"], [5, 99, 3, 41, 8, 77]
    table[:] = oracle.round_trip(table, tiny.MXFP4)
    output = subprocess.check_output(generation.get_command(tmp_path, tokens, 18))
    for _ in range(18):
        tokens.append(tiny.llama(weights, tokens)[-1].argmax())
    assert list(map(int, output.split())) == tokens[6:] and len(set(tokens[6:])) > 4

    command = generation.get_command(tmp_path, tokens, 1)
    refusal = subprocess.run(command, capture_output=True, text=True, check=False)
    assert refusal.returncode == 1 and "run past the end of the cache" in refusal.stderr
