//! The model file that a command ends with.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use oddtrace_core::model::Model;

/// Readable by the Collector's user, as far as the umask allows.
const MODE: u32 = 0o666;

pub struct Output(PathBuf);

impl Output {
    /// Fails now if the file cannot be written, and not after the training.
    pub fn new(path: &Path) -> Result<Self> {
        let replaceable = !path.exists() || path.is_file();
        ensure!(replaceable, "cannot write {}: it is not a regular file", path.display());
        let output = Self(path.to_owned());
        output.draft()?;
        Ok(output)
    }

    /// Replaces the file in one step, and only with a model that loads.
    pub fn write(self, bytes: &[u8]) -> Result<()> {
        Model::from_bytes(bytes).context("training gave an unusable model")?;
        let mut draft = self.draft()?;
        draft.write_all(bytes).with_context(|| self.failure())?;
        draft.persist(&self.0).with_context(|| self.failure())?;
        eprintln!("wrote {}", self.0.display());
        Ok(())
    }

    fn draft(&self) -> Result<tempfile::NamedTempFile> {
        let folder = self.0.parent().unwrap_or(Path::new(""));
        let draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(MODE))
            .tempfile_in(folder);
        draft.with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        format!("cannot write {}", self.0.display())
    }
}
