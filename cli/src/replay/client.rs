//! An OTLP/gRPC client that sends encoded requests as they are, and retries as the protocol says.

use std::error::Error as _;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bytes::{BufMut, Bytes};
use prost::Message;
use tonic::client::Grpc;
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::args::duration;

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

/// Long enough for a Collector that was started a moment ago, short enough to show a typo.
const FIRST_CONNECTION: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

type Header = (AsciiMetadataKey, AsciiMetadataValue);

#[derive(Debug, clap::Args)]
#[group(id = "client")]
pub struct Args {
    /// The OTLP/gRPC endpoint, such as http://localhost:4317; https trusts the system's roots
    #[arg(long, value_name = "URL")]
    endpoint: String,
    /// Add a header to each request; may be repeated
    #[arg(long = "header", value_name = "KEY=VALUE", value_parser = header)]
    headers: Vec<Header>,
    /// Compress requests
    #[arg(long)]
    gzip: bool,
    /// Give up when one request has been refused for this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    retry_for: Duration,
}

fn header(text: &str) -> Result<Header> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.trim().parse()?, value.trim().parse()?))
}

#[derive(Debug)]
pub struct Receipt {
    pub retries: u64,
    pub rejected_spans: u64,
    pub message: String,
}

#[derive(Clone)]
pub struct Client {
    grpc: Grpc<Channel>,
    headers: Vec<Header>,
    retry_for: Duration,
}

impl Client {
    pub async fn connect(args: &Args) -> Result<Self> {
        let url = &args.endpoint;
        let full_url = if url.contains("://") { url.clone() } else { format!("http://{url}") };
        let mut endpoint = Endpoint::from_shared(full_url)
            .map_err(|_| anyhow!("{url:?} is not a URL such as http://localhost:4317"))?
            .connect_timeout(FIRST_CONNECTION);
        match endpoint.uri().scheme_str() {
            Some("http") => {}
            Some("https") => {
                endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
            }
            _ => bail!("{url:?} must begin with http:// or https://"),
        }
        let started = Instant::now();
        let channel = loop {
            match endpoint.connect().await {
                Ok(channel) => break channel,
                Err(error) if started.elapsed() >= FIRST_CONNECTION => {
                    bail!("cannot connect to {url}: {}", anyhow!(error).root_cause());
                }
                Err(_) => tokio::time::sleep(10 * FIRST_BACKOFF).await,
            }
        };
        let mut grpc = Grpc::new(channel);
        if args.gzip {
            grpc = grpc.send_compressed(CompressionEncoding::Gzip);
        }
        let grpc = grpc.accept_compressed(CompressionEncoding::Gzip);
        Ok(Self { grpc, headers: args.headers.clone(), retry_for: args.retry_for })
    }

    pub async fn export(mut self, message: Bytes) -> Result<Receipt> {
        let (started, mut backoff, mut retries) = (Instant::now(), FIRST_BACKOFF, 0);
        loop {
            let attempt = tokio::time::timeout(REQUEST_TIMEOUT, self.attempt(message.clone()));
            let status = match attempt.await {
                Ok(Ok(response)) => {
                    let PartialSuccess { rejected_spans, error_message: message } =
                        response.partial_success.unwrap_or_default();
                    return Ok(Receipt { retries, rejected_spans, message });
                }
                Ok(Err(status)) => status,
                Err(_) => Status::deadline_exceeded("no answer"),
            };
            let refusal = describe(&status);
            let Some(asked) = retry_after(&status) else {
                bail!("the endpoint refused the request: {refusal}");
            };
            let left = self.retry_for.saturating_sub(started.elapsed());
            if left.is_zero() {
                bail!("gave up after {retries} retries: {refusal}");
            }
            tokio::time::sleep(asked.max(backoff).min(left)).await;
            (backoff, retries) = ((backoff * 2).min(LONGEST_BACKOFF), retries + 1);
        }
    }

    async fn attempt(&mut self, message: Bytes) -> Result<Response, Status> {
        let mut request = tonic::Request::new(message);
        for (key, value) in &self.headers {
            request.metadata_mut().append(key, value.clone());
        }
        self.grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let path = PathAndQuery::from_static(EXPORT);
        Ok(self.grpc.unary(request, path, AsIs).await?.into_inner())
    }
}

fn describe(status: &Status) -> String {
    match std::iter::successors(status.source(), |&cause| cause.source()).last() {
        Some(cause) => format!("{cause} (is it OTLP/gRPC, and does it need https?)"),
        None => format!("{:?}: {}", status.code(), status.message()),
    }
}

/// The least time to wait, if the request may be sent again.
fn retry_after(status: &Status) -> Option<Duration> {
    let asked = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    match status.code() {
        Code::ResourceExhausted => asked,
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Some(asked.unwrap_or_default()),
        // Only a broken connection has a source; the server's own refusals have none.
        _ => status.source().map(|_| Duration::ZERO),
    }
}

#[derive(Message)]
struct Response {
    #[prost(message, optional, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(uint64, tag = "1")]
    rejected_spans: u64,
    #[prost(string, tag = "2")]
    error_message: String,
}

struct AsIs;

impl Codec for AsIs {
    type Encode = Bytes;
    type Decode = Response;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for AsIs {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for AsIs {
    type Item = Response;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Response>, Status> {
        Response::decode(buffer).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
