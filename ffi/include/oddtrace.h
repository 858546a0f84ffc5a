/* The oddtrace engine. Generated from ffi/src; see docs/c-api.md.
 *
 * A function that can fail returns a status, and writes its outputs only on success. On failure it
 * leaves a message in `*error`, which the caller frees; `error` may be null. */

#ifndef ODDTRACE_H
#define ODDTRACE_H

#include <stddef.h>
#include <stdint.h>

// The version of this interface. It changes whenever a caller would have to.
#define ODDTRACE_ABI_VERSION 1

// `mode` says what leaves.
#define ODDTRACE_FRONT_END_PROCESSOR 0

// Only kept traces leave.
#define ODDTRACE_FRONT_END_KEPT_ONLY 1

// Kept and dropped traces leave, each by its own route, and `th` is left alone.
#define ODDTRACE_FRONT_END_KEPT_AND_DROPPED 2

// Kept traces; in `annotate` mode, all traces.
#define ODDTRACE_ROUTE_KEPT 0

// Dropped traces.
#define ODDTRACE_ROUTE_DROPPED 1

// The next consumer took the output.
#define ODDTRACE_OUTCOME_DELIVERED 0

// The next consumer refused it for good.
#define ODDTRACE_OUTCOME_REJECTED 1

// It could not be delivered before shutdown.
#define ODDTRACE_OUTCOME_ABANDONED 2

// The call succeeded.
#define ODDTRACE_OK 0

// A required pointer is null, or a number is out of range.
#define ODDTRACE_INVALID_ARGUMENT 1

// A setting cannot be used. The message names its key.
#define ODDTRACE_BAD_CONFIG 2

// The model file cannot be used. The message names it and the cause.
#define ODDTRACE_BAD_MODEL 3

// The bytes are not an OTLP trace request.
#define ODDTRACE_MALFORMED 4

// There is no room now. The batch may be pushed again.
#define ODDTRACE_FULL 5

// The engine was closed.
#define ODDTRACE_CLOSED 6

// The tenant is new, and 1,000 others are active.
#define ODDTRACE_TOO_MANY_TENANTS 7

// The saved state cannot be used.
#define ODDTRACE_BAD_STATE 8

// A fault in the library. The message says what it was.
#define ODDTRACE_PANIC 9

// The batch will never fit.
#define ODDTRACE_TOO_LARGE 10

// No output is ready.
#define ODDTRACE_EMPTY 11

// Bytes that the caller owns: a UTF-8 message, JSON or saved state. They do not end in a NUL.
typedef struct oddtrace_buffer oddtrace_buffer;

// An engine and its threads. Any number of threads may use it at once, until it is freed.
typedef struct oddtrace_engine oddtrace_engine;

// One tenant's spans for one route. The caller owns it until `oddtrace_engine_release`.
typedef struct oddtrace_output oddtrace_output;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The `ODDTRACE_ABI_VERSION` that the library was built with. Check it before any other call.
uint32_t oddtrace_abi_version(void);

// The bytes, valid until the buffer is freed. Null for null.
const uint8_t *oddtrace_buffer_data(const oddtrace_buffer *buffer);

// The number of bytes. 0 for null.
size_t oddtrace_buffer_len(const oddtrace_buffer *buffer);

// Frees a buffer. Null is ignored.
void oddtrace_buffer_free(oddtrace_buffer *buffer);

// Validates a component's keys, given as a JSON object, and loads the model that they name.
//
// # Safety
// `json` must point to `len` bytes.
uint32_t oddtrace_config_check(const uint8_t *json,
                               size_t len,
                               uint32_t front_end,
                               oddtrace_buffer **error);

// Starts an engine. The caller owns `*out`, and frees it with `oddtrace_engine_free`.
//
// # Safety
// `json` must point to `len` bytes.
uint32_t oddtrace_engine_new(const uint8_t *json,
                             size_t len,
                             uint32_t front_end,
                             oddtrace_engine **out,
                             oddtrace_buffer **error);

// Admits an `ExportTraceServiceRequest` whole or not at all, without waiting for room. Nothing
// that is passed in is used after the call.
//
// `tenant` is opaque, and comes back with the output. `rules` is empty, or has for each span in
// wire order 0 if no rule matched, else the first match's index plus 1. `spans`, which may be null,
// gets the number of spans whenever the request could be read.
//
// In `annotate` mode, `FULL`, `TOO_LARGE` and `TOO_MANY_TENANTS` ask the caller to pass the batch
// on itself.
//
// # Safety
// `tenant`, `otlp` and `rules` must each point to as many items as their length says.
uint32_t oddtrace_engine_push(const oddtrace_engine *engine,
                              const uint8_t *tenant,
                              size_t tenant_len,
                              const uint8_t *otlp,
                              size_t len,
                              const uint16_t *rules,
                              size_t rule_count,
                              size_t *spans,
                              oddtrace_buffer **error);

// Waits for output on a route. Returns `CLOSED` once the engine is closed and the route is empty.
// The caller owns `*out`, which counts against the memory cap until `oddtrace_engine_release`.
uint32_t oddtrace_engine_next(const oddtrace_engine *engine, uint32_t route, oddtrace_output **out);

// As `oddtrace_engine_next`, but it never waits: with nothing ready it returns `EMPTY`, whether
// the engine is closed or not.
uint32_t oddtrace_engine_poll(const oddtrace_engine *engine, uint32_t route, oddtrace_output **out);

// Frees an output of this engine, and counts its spans under `outcome`. An outcome that is not
// known counts as rejected.
void oddtrace_engine_release(const oddtrace_engine *engine,
                             oddtrace_output *output,
                             uint32_t outcome);

// Refuses further pushes, and returns once every trace is decided. It does not wait for output to
// be taken, and may be called again.
void oddtrace_engine_close(const oddtrace_engine *engine);

// What every tenant has learned, also after closing. The caller frees `*out`.
uint32_t oddtrace_engine_save(const oddtrace_engine *engine, oddtrace_buffer **out);

// Takes up saved state, before the first push. After a failure the engine is as it was.
//
// # Safety
// `saved` must point to `len` bytes.
uint32_t oddtrace_engine_restore(const oddtrace_engine *engine,
                                 const uint8_t *saved,
                                 size_t len,
                                 oddtrace_buffer **error);

// Every metric with its name, unit, description and points, as JSON. The caller frees `*out`.
uint32_t oddtrace_engine_stats(const oddtrace_engine *engine, oddtrace_buffer **out);

// Closes and frees an engine; output that was not taken is lost. No other call on it may be
// running, and every output must have been released. Null is ignored.
void oddtrace_engine_free(oddtrace_engine *engine);

// An `ExportTraceServiceRequest`, under 4 MiB unless a single span is larger. Null for null.
const uint8_t *oddtrace_output_data(const oddtrace_output *output);

// The length of the request. 0 for null.
size_t oddtrace_output_len(const oddtrace_output *output);

// The tenant that the spans were pushed under. Null for null.
const uint8_t *oddtrace_output_tenant(const oddtrace_output *output);

// The length of the tenant. 0 for null.
size_t oddtrace_output_tenant_len(const oddtrace_output *output);

// The number of spans in the request. 0 for null.
size_t oddtrace_output_spans(const oddtrace_output *output);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ODDTRACE_H */
