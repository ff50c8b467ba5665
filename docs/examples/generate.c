// Generates text greedily through a library that fpq-compile wrote:
//
//   generate WEIGHTS VOCABULARY COUNT TOKEN...
//
// The vocabulary has each token's bytes, and a zero byte after them.

#include "libmodel.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void require(const char *error) {
  if (error) {
    fprintf(stderr, "generate: %s\n", error);
    exit(1);
  }
}

static char **readVocabulary(const char *path, int64_t count) {
  FILE *file = fopen(path, "rb");
  char **pieces = (char **)calloc(count, sizeof(char *));
  for (int64_t i = 0; i < count; ++i) {
    size_t room = 0;
    if (!file || getdelim(&pieces[i], &room, 0, file) < 0)
      require("the vocabulary is missing, or too short");
  }
  fclose(file);
  return pieces;
}

/// Frees the logits.
static int64_t takeLikeliest(FpqArray *logits) {
  const float *values = logits->data;
  int64_t best = 0;
  float largest = values[0];
  for (int64_t i = 1; i < logits->sizes[0]; ++i)
    if (values[i] > largest)
      largest = values[best = i];
  model_free(logits);
  return best;
}

static double getMilliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/// Unlike `getrusage`, this leaves out the process that started this one.
static long getPeakKibibytes(void) {
  FILE *file = fopen("/proc/self/status", "r");
  char line[256];
  long peak = 0;
  while (file && fgets(line, sizeof(line), file))
    if (strncmp(line, "VmHWM:", 6) == 0)
      peak = strtol(line + 6, NULL, 10);
  if (file)
    fclose(file);
  return peak;
}

int main(int argc, char **argv) {
  if (argc < 5)
    require("usage: generate WEIGHTS VOCABULARY COUNT TOKEN...");
  FpqArray prompt = model_prefill_ARG0, token = model_decode_ARG0;
  FpqArray logits = model_decode_RESULT0;
  require(model_load_weights(argv[1]));
  char **pieces = readVocabulary(argv[2], logits.sizes[0]);
  int64_t count = strtoll(argv[3], NULL, 10), length = argc - 4, next = 0;

  prompt.sizes[0] = length;
  prompt.data = calloc(length, sizeof(int64_t));
  for (int64_t i = 0; i < length; ++i)
    ((int64_t *)prompt.data)[i] = strtoll(argv[4 + i], NULL, 10);
  token.data = &next;
  // The arrays of the key-value cache. Each call adds its tokens, in place.
  FpqArray cache[] = model_decode_STATE;
  size_t bytes[] = model_decode_STATE_BYTES;
  for (size_t i = 0; i < sizeof(bytes) / sizeof(bytes[0]); ++i)
    cache[i].data =
        memset(aligned_alloc(64, (bytes[i] + 63) / 64 * 64), 0, bytes[i]);

  // The first call also maps the weights' pages, and starts the threads.
  double times[3] = {0};
  for (int run = 0; run < 2; ++run) {
    times[0] = getMilliseconds();
    require(
        model_prefill(&prompt, 0, model_prefill_STATE_ARGS(cache), &logits));
    next = takeLikeliest(&logits);
  }
  times[1] = getMilliseconds();
  for (int64_t i = 0; i < count; ++i) {
    fputs(pieces[next], stdout);
    fflush(stdout);
    require(model_decode(&token, length + i, model_decode_STATE_ARGS(cache),
                         &logits));
    next = takeLikeliest(&logits);
  }
  times[2] = getMilliseconds();
  fprintf(stderr,
          "\nprefill: %.2f ms; decode: %.3f ms a token; %ld MB at most\n",
          times[1] - times[0], (times[2] - times[1]) / (double)count,
          getPeakKibibytes() * 1024 / 1000000);
  return 0;
}
