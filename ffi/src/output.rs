//! Requests on their way out.

/// One tenant's spans for one route. The caller owns it until `oddtrace_engine_release`.
pub struct Output(pub(crate) oddtrace_core::output::Output);

/// An `ExportTraceServiceRequest`, under 4 MiB unless a single span is larger. Null for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_output_data(output: Option<&Output>) -> *const u8 {
    output.map_or(std::ptr::null(), |output| output.0.request.as_ptr())
}

/// The length of the request. 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_output_len(output: Option<&Output>) -> usize {
    output.map_or(0, |output| output.0.request.len())
}

/// The tenant that the spans were pushed under. Null for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_output_tenant(output: Option<&Output>) -> *const u8 {
    output.map_or(std::ptr::null(), |output| output.0.tenant.as_ptr())
}

/// The length of the tenant. 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_output_tenant_len(output: Option<&Output>) -> usize {
    output.map_or(0, |output| output.0.tenant.len())
}

/// The number of spans in the request. 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn oddtrace_output_spans(output: Option<&Output>) -> usize {
    output.map_or(0, |output| output.0.spans())
}
