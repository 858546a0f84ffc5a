// Uses the library as a host written in C would: through the header alone.

#include "oddtrace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check((condition), #condition, __LINE__)
#define TEXT(literal) (const uint8_t *)(literal), sizeof(literal) - 1

static void check(int holds, const char *condition, int line) {
  if (!holds) {
    fprintf(stderr, "line %d: %s\n", line, condition);
    exit(EXIT_FAILURE);
  }
}

static int contains(const uint8_t *bytes, size_t len, const char *text) {
  for (size_t at = 0; at + strlen(text) <= len; at++) {
    if (memcmp(bytes + at, text, strlen(text)) == 0) {
      return 1;
    }
  }
  return 0;
}

// Frees the buffer.
static int says(oddtrace_buffer *buffer, const char *text) {
  int found = contains(oddtrace_buffer_data(buffer), oddtrace_buffer_len(buffer), text);
  oddtrace_buffer_free(buffer);
  return found;
}

// One resource, one scope and one span, which has a trace id, a span id and a name.
#define REQUEST(trace_id) \
  "\x0a\x26\x12\x24\x12\x22\x0a\x10" trace_id "\x12\x08span--id\x2a\x04ping"

static void bad_settings_are_explained(void) {
  oddtrace_buffer *error = NULL;
  oddtrace_engine *engine = NULL;
  CHECK(oddtrace_config_check(TEXT("{}"), ODDTRACE_FRONT_END_PROCESSOR, &error) == ODDTRACE_OK);
  CHECK(error == NULL);
  CHECK(oddtrace_config_check(TEXT("{\"min_score\":2}"), 0, &error) == ODDTRACE_BAD_CONFIG);
  CHECK(says(error, "min_score"));
  CHECK(oddtrace_engine_new(TEXT("{\"model\":\"absent.safetensors\"}"), 0, &engine, &error) ==
        ODDTRACE_BAD_MODEL);
  CHECK(says(error, "absent.safetensors") && engine == NULL);
}

static void null_and_unknown_arguments_are_refused(void) {
  oddtrace_output *output = NULL;
  CHECK(oddtrace_config_check(NULL, 2, 0, NULL) == ODDTRACE_INVALID_ARGUMENT);
  CHECK(oddtrace_config_check(TEXT("{}"), 3, NULL) == ODDTRACE_INVALID_ARGUMENT);
  CHECK(oddtrace_engine_new(TEXT("{}"), 0, NULL, NULL) == ODDTRACE_INVALID_ARGUMENT);
  CHECK(oddtrace_engine_next(NULL, ODDTRACE_ROUTE_KEPT, &output) == ODDTRACE_INVALID_ARGUMENT);
  CHECK(oddtrace_output_spans(NULL) == 0 && oddtrace_buffer_len(NULL) == 0);
  oddtrace_engine_release(NULL, NULL, ODDTRACE_OUTCOME_DELIVERED);
  oddtrace_engine_close(NULL);
  oddtrace_engine_free(NULL);
}

static oddtrace_buffer *spans_leave_by_their_routes(void) {
  oddtrace_engine *engine = NULL;
  oddtrace_buffer *buffer = NULL;
  oddtrace_output *output = NULL;
  size_t spans = 0;
  CHECK(oddtrace_engine_new(TEXT("{\"rules\":[{\"name\":\"in\",\"when\":\"x\",\"ratio\":1},"
                                 "{\"name\":\"out\",\"when\":\"x\",\"ratio\":0}]}"),
                            ODDTRACE_FRONT_END_KEPT_AND_DROPPED, &engine, NULL) == ODDTRACE_OK);
  const uint16_t keep = 1;
  const uint16_t drop = 2;
  CHECK(oddtrace_engine_push(engine, TEXT("acme"), TEXT(REQUEST("the trace to see")), &keep, 1,
                             &spans, NULL) == ODDTRACE_OK);
  CHECK(spans == 1);
  CHECK(oddtrace_engine_push(engine, NULL, 0, TEXT(REQUEST("the other trace.")), &drop, 1, NULL,
                             NULL) == ODDTRACE_OK);
  CHECK(oddtrace_engine_push(engine, NULL, 0, TEXT("\x0a\x7f"), NULL, 0, NULL, &buffer) ==
        ODDTRACE_MALFORMED);
  CHECK(says(buffer, "cut short"));

  CHECK(oddtrace_engine_poll(engine, ODDTRACE_ROUTE_KEPT, &output) == ODDTRACE_EMPTY);

  oddtrace_engine_close(engine);
  oddtrace_engine_close(engine);
  CHECK(oddtrace_engine_push(engine, NULL, 0, TEXT(REQUEST("a trace too late")), NULL, 0, NULL,
                             NULL) == ODDTRACE_CLOSED);

  CHECK(oddtrace_engine_next(engine, ODDTRACE_ROUTE_KEPT, &output) == ODDTRACE_OK);
  CHECK(oddtrace_output_spans(output) == 1 && oddtrace_output_tenant_len(output) == 4);
  CHECK(memcmp(oddtrace_output_tenant(output), "acme", 4) == 0);
  CHECK(contains(oddtrace_output_data(output), oddtrace_output_len(output), "rule:in"));
  oddtrace_engine_release(engine, output, ODDTRACE_OUTCOME_DELIVERED);
  CHECK(oddtrace_engine_next(engine, ODDTRACE_ROUTE_KEPT, &output) == ODDTRACE_CLOSED);
  CHECK(oddtrace_engine_poll(engine, ODDTRACE_ROUTE_DROPPED, &output) == ODDTRACE_OK);
  CHECK(contains(oddtrace_output_data(output), oddtrace_output_len(output), "the other trace."));
  oddtrace_engine_release(engine, output, ODDTRACE_OUTCOME_ABANDONED);

  CHECK(oddtrace_engine_stats(engine, &buffer) == ODDTRACE_OK);
  CHECK(says(buffer, "{\"reason\":\"shutdown\"},\"value\":1.0"));
  CHECK(oddtrace_engine_save(engine, &buffer) == ODDTRACE_OK);
  oddtrace_engine_free(engine);
  return buffer;
}

static void only_whole_state_is_restored(oddtrace_buffer *saved) {
  oddtrace_engine *engine = NULL;
  oddtrace_buffer *error = NULL;
  const uint8_t *bytes = oddtrace_buffer_data(saved);
  const size_t len = oddtrace_buffer_len(saved);
  CHECK(oddtrace_engine_new(TEXT("{}"), 0, &engine, NULL) == ODDTRACE_OK);
  CHECK(oddtrace_engine_restore(engine, bytes, len - 1, &error) == ODDTRACE_BAD_STATE);
  CHECK(says(error, "half-written"));
  CHECK(oddtrace_engine_restore(engine, bytes, len, NULL) == ODDTRACE_OK);
  oddtrace_engine_free(engine);
  oddtrace_buffer_free(saved);
}

int main(void) {
  CHECK(oddtrace_abi_version() == ODDTRACE_ABI_VERSION);
  bad_settings_are_explained();
  null_and_unknown_arguments_are_refused();
  only_whole_state_is_restored(spans_leave_by_their_routes());
  return EXIT_SUCCESS;
}
