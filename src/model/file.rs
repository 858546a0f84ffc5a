//! The model file: safetensors whose metadata names the architecture and the format version.

use std::collections::HashMap;
use std::path::PathBuf;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT_VERSION: &str = "1";
const VERSION_KEY: &str = "format_version";
const ARCHITECTURE_KEY: &str = "architecture";
/// Far above any trained weight: a larger value means a damaged file or a diverged run.
const MAX_MAGNITUDE: f32 = 1e6;
/// The file opens with the length of its JSON header.
const HEADER_START: usize = size_of::<u64>();

/// Why a model cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ModelError {
    /// The file is unreadable or is no usable model.
    #[error("model file {}: {cause}", path.display())]
    File {
        /// The file, as the user named it.
        path: PathBuf,
        /// What is wrong with it.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// The bytes are not in the safetensors format.
    #[error("not a safetensors file: {0}")]
    Container(String),
    /// The metadata does not name a model that this build can run.
    #[error("metadata `{key}` is {found}, expected {expected}")]
    Metadata {
        /// The metadata key.
        key: &'static str,
        /// Its value, quoted, or "missing".
        found: String,
        /// The values that this build knows.
        expected: &'static str,
    },
    /// A tensor is missing, unknown, or of the wrong type, shape or values.
    #[error("tensor `{name}` {problem}")]
    Tensor {
        /// The tensor's name.
        name: String,
        /// What is wrong with it.
        problem: String,
    },
}

impl ModelError {
    pub(super) fn tensor(name: &str, problem: impl Into<String>) -> Self {
        Self::Tensor { name: name.to_owned(), problem: problem.into() }
    }

    pub(super) fn architecture(found: Option<&str>) -> Self {
        Self::metadata(ARCHITECTURE_KEY, found, "\"gat\", \"tdad\" or \"lstm\"")
    }

    fn metadata(key: &'static str, found: Option<&str>, expected: &'static str) -> Self {
        let found = found.map_or_else(|| "missing".to_owned(), |value| format!("{value:?}"));
        Self::Metadata { key, found, expected }
    }
}

impl From<SafeTensorError> for ModelError {
    fn from(error: SafeTensorError) -> Self {
        Self::Container(error.to_string())
    }
}

/// A model file being read. Each tensor is handed out once, so those left over are unknown.
pub struct ModelReader<'a> {
    architecture: Option<String>,
    tensors: HashMap<String, TensorView<'a>>,
}

impl<'a> ModelReader<'a> {
    /// Checks the container and the format version.
    pub fn new(bytes: &'a [u8]) -> Result<Self, ModelError> {
        let (_, header) = SafeTensors::read_metadata(bytes)?;
        let value = |key| header.metadata().as_ref()?.get(key).map(String::as_str);
        if value(VERSION_KEY) != Some(FORMAT_VERSION) {
            return Err(ModelError::metadata(VERSION_KEY, value(VERSION_KEY), FORMAT_VERSION));
        }
        Ok(Self {
            architecture: value(ARCHITECTURE_KEY).map(str::to_owned),
            tensors: SafeTensors::deserialize(bytes)?.tensors().into_iter().collect(),
        })
    }

    pub(super) fn architecture(&self) -> Option<&str> {
        self.architecture.as_deref()
    }

    /// Whether the file holds this tensor, still unread.
    pub fn has(&self, name: &str) -> bool {
        self.tensors.contains_key(name)
    }

    /// The shape of an unread tensor that must have `RANK` dimensions, none of them empty.
    pub fn shape<const RANK: usize>(&self, name: &str) -> Result<[usize; RANK], ModelError> {
        let shape = self.tensors.get(name).ok_or_else(|| missing(name))?.shape();
        shape.try_into().ok().filter(|_| !shape.contains(&0)).ok_or_else(|| {
            let problem = format!("has shape {shape:?}, expected {RANK} non-empty dimensions");
            ModelError::tensor(name, problem)
        })
    }

    /// Takes a tensor of exactly this shape, in row-major order.
    pub fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, ModelError> {
        let view = self.take(name, Dtype::F32)?;
        if view.shape() != shape {
            let problem = format!("has shape {:?}, expected {shape:?}", view.shape());
            return Err(ModelError::tensor(name, problem));
        }
        let values: Vec<f32> =
            view.data().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect();
        match values.iter().find(|value| value.is_nan() || value.abs() > MAX_MAGNITUDE) {
            Some(value) => Err(ModelError::tensor(
                name,
                format!("holds {value:e}, expected numbers within ±{MAX_MAGNITUDE:e}"),
            )),
            None => Ok(values),
        }
    }

    /// Takes a tensor of bytes that holds JSON, as safetensors has no strings.
    pub fn json<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ModelError> {
        serde_json::from_slice(self.take(name, Dtype::U8)?.data())
            .map_err(|error| ModelError::tensor(name, format!("holds unexpected JSON: {error}")))
    }

    /// Refuses unread tensors: ignoring one would run another network than was trained.
    pub(super) fn finish(self) -> Result<(), ModelError> {
        match self.tensors.keys().min() {
            Some(name) => Err(ModelError::tensor(name, "is not part of this architecture")),
            None => Ok(()),
        }
    }

    fn take(&mut self, name: &str, dtype: Dtype) -> Result<TensorView<'a>, ModelError> {
        let view = self.tensors.remove(name).ok_or_else(|| missing(name))?;
        if view.dtype() != dtype {
            let problem = format!("has type {:?}, expected {dtype:?}", view.dtype());
            return Err(ModelError::tensor(name, problem));
        }
        Ok(view)
    }
}

fn missing(name: &str) -> ModelError {
    ModelError::tensor(name, "is missing")
}

/// A model file being written. Setting a tensor again replaces it.
#[derive(Clone)]
pub struct ModelWriter {
    architecture: &'static str,
    tensors: HashMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
}

impl ModelWriter {
    /// An empty file for `gat`, `tdad` or `lstm`.
    pub fn new(architecture: &'static str) -> Self {
        Self { architecture, tensors: HashMap::new() }
    }

    /// Sets a tensor from values in row-major order.
    pub fn floats(&mut self, name: &str, shape: &[usize], values: &[f32]) {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.tensors.insert(name.to_owned(), (Dtype::F32, shape.to_vec(), bytes));
    }

    /// Sets a tensor of bytes that holds `value` as JSON.
    pub fn json(&mut self, name: &str, value: &impl Serialize) -> Result<(), ModelError> {
        let bytes = serde_json::to_vec(value)
            .map_err(|error| ModelError::tensor(name, error.to_string()))?;
        self.tensors.insert(name.to_owned(), (Dtype::U8, vec![bytes.len()], bytes));
        Ok(())
    }

    /// The file's bytes. The same tensors always give the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ModelError> {
        let views = self.tensors.iter().map(|(name, (dtype, shape, bytes))| {
            Ok((name, TensorView::new(*dtype, shape.clone(), bytes)?))
        });
        let views: Vec<_> = views.collect::<Result<_, ModelError>>()?;
        let metadata = [(ARCHITECTURE_KEY, self.architecture), (VERSION_KEY, FORMAT_VERSION)];
        let metadata = metadata.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let mut bytes = safetensors::serialize(views, Some(metadata.into()))?;
        let (length, _) = SafeTensors::read_metadata(&bytes)?;
        sort_keys(&mut bytes[HEADER_START..][..length]).map_err(SafeTensorError::JsonError)?;
        Ok(bytes)
    }
}

/// safetensors writes metadata in hash order, which would make equal models differ as files.
fn sort_keys(header: &mut [u8]) -> serde_json::Result<()> {
    let mut value: serde_json::Value = serde_json::from_slice(header)?;
    value.sort_all_objects();
    serde_json::to_writer(header, &value)
}
