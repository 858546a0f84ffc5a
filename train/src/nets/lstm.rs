//! The multimodal LSTM: one layer for each modality, joined in a second.

use anyhow::Result;
use oddtrace_core::model::ModelWriter;
use oddtrace_core::model::lstm::{BOUNDARY, FIRST_LABEL, Label};
use tch::nn::{self, VarStore};
use tch::{Device, Kind, Reduction, Tensor};

use super::{Dense, matrix, write};

/// From the lecture.
const DROPOUT: f64 = 0.2;
/// The label of padding, which no loss counts.
const PADDING: i64 = -1;

/// Which modalities a model has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Halves {
    /// Which span comes next, and how long it takes
    Both,
    /// Only which span comes next
    Structure,
    /// Only how long it takes
    Latency,
}

/// One span of a sequence.
#[derive(Clone, Copy)]
pub struct Step {
    pub label: usize,
    /// The log duration, scaled to the unit interval.
    pub time: f32,
    /// Whether `time` can be trusted.
    pub timed: bool,
}

/// Everything in the model file that training does not fit by gradient.
pub struct Bounds {
    pub top_k: usize,
    /// The lowest acceptable log probability.
    pub floor: f32,
    /// The minimum log duration, and one over the range.
    pub scaling: [f32; 2],
    /// For each label, the standard deviation of the duration's error.
    pub deviations: Vec<f32>,
    /// The largest acceptable error, in standard deviations.
    pub bound: f32,
}

/// Predictions and what came true, by step and then by sequence.
pub struct Forecast {
    pub logits: Tensor,
    /// [`PADDING`] past the end.
    pub labels: Tensor,
    /// Zero where there is no duration to predict.
    pub errors: Tensor,
    timed: Tensor,
}

struct Recurrent {
    drive: Dense,
    feedback: Tensor,
}

impl Recurrent {
    fn new(path: &nn::Path<'_>, inputs: i64, width: i64) -> Self {
        let drive = Dense::new(path, inputs, 4 * width);
        Self { drive, feedback: matrix(path, "feedback", 4 * width, width) }
    }

    fn run(&self, steps: &Tensor) -> Tensor {
        let shape = [1, steps.size()[1], self.feedback.size()[1]];
        let start = Tensor::zeros(shape, (Kind::Float, Device::Cpu));
        let Dense { weight, bias } = &self.drive;
        let weights = [weight, &self.feedback, bias, &bias.zeros_like()];
        steps.lstm(&[&start, &start], &weights, true, 1, 0.0, true, false, false).0
    }

    fn write_feedback(&self, file: &mut ModelWriter, name: &str) {
        write(file, &format!("{name}.feedback.weight"), &self.feedback);
    }
}

pub struct Lstm {
    pub store: VarStore,
    label_count: i64,
    /// A one-hot label times a matrix is a look-up in a table of embeddings.
    structure: Option<(Tensor, Recurrent)>,
    latency: Option<Recurrent>,
    joint: Recurrent,
    output: Dense,
}

impl Lstm {
    pub fn new(labels: usize, halves: Halves, width: i64) -> Self {
        let store = VarStore::new(Device::Cpu);
        let root = store.root();
        let label_count = (FIRST_LABEL + labels) as i64;
        let joint_width = if halves == Halves::Both { 2 * width } else { width };
        Self {
            label_count,
            structure: (halves != Halves::Latency).then(|| {
                let embeddings = root.randn_standard("embeddings", &[label_count, width]);
                (embeddings, Recurrent::new(&(&root / "structure"), width, width))
            }),
            latency: (halves != Halves::Structure)
                .then(|| Recurrent::new(&(&root / "latency"), 1, width)),
            joint: Recurrent::new(&(&root / "joint"), joint_width, joint_width),
            output: Dense::new(&(&root / "output"), joint_width, label_count + 1),
            store,
        }
    }

    pub fn forecast(&self, sequences: &[Vec<Step>], training: bool) -> Forecast {
        let steps = sequences.iter().map(Vec::len).max().unwrap_or(0) + 1;
        // One row of boundaries, then the spans: inputs are all rows but the last, targets all
        // but the first.
        let mut labels = vec![BOUNDARY as i64; sequences.len()];
        let (mut times, mut timed) = (vec![0.0; sequences.len()], vec![false; sequences.len()]);
        for at in 0..steps {
            for sequence in sequences {
                let step = sequence.get(at);
                let past_end = if at == sequence.len() { BOUNDARY as i64 } else { PADDING };
                labels.push(step.map_or(past_end, |step| step.label as i64));
                times.push(step.map_or(0.0, |step| step.time));
                timed.push(step.is_some_and(|step| step.timed));
            }
        }
        let rows = |all: &Tensor, first| {
            all.view([-1, sequences.len() as i64]).narrow(0, first, steps as i64)
        };
        let (labels, times) = (Tensor::from_slice(&labels), Tensor::from_slice(&times));

        let structure = self.structure.iter().map(|(embeddings, layer)| {
            let inputs = rows(&labels, 0).clamp_min(0);
            layer.run(&Tensor::embedding(embeddings, &inputs, PADDING, false, false))
        });
        let latency = self.latency.iter().map(|layer| layer.run(&rows(&times, 0).unsqueeze(2)));
        let halves = Tensor::cat(&structure.chain(latency).collect::<Vec<_>>(), 2);
        let joined = self.joint.run(&halves.dropout(DROPOUT, training));
        let outputs = joined.apply(&self.output).split(self.label_count, 2);
        let timed = rows(&Tensor::from_slice(&timed), 1);
        Forecast {
            logits: outputs[0].shallow_clone(),
            labels: rows(&labels, 1),
            errors: (rows(&times, 1) - outputs[1].squeeze_dim(2)) * &timed,
            timed,
        }
    }

    /// Cross-entropy plus mean squared error, for the halves that the model has.
    pub fn loss(&self, forecast: &Forecast) -> Tensor {
        let Forecast { logits, labels, errors, timed } = forecast;
        let structure = self.structure.iter().map(|_| {
            let (logits, labels) = (logits.flatten(0, 1), labels.flatten(0, 1));
            logits.cross_entropy_loss::<Tensor>(&labels, None, Reduction::Mean, PADDING, 0.0)
        });
        let latency = self
            .latency
            .iter()
            .map(|_| errors.square().sum(None) / timed.sum(Kind::Float).clamp_min(1.0));
        structure.chain(latency).sum()
    }

    pub fn export(&self, labels: &[Label], bounds: &Bounds) -> Result<Vec<u8>> {
        let mut file = ModelWriter::new("lstm");
        file.json("labels", &labels)?;
        if let Some((embeddings, layer)) = &self.structure {
            write(&mut file, "structure.drive", &embeddings.apply(&layer.drive));
            layer.write_feedback(&mut file, "structure");
            file.json("structure.top_k", &bounds.top_k)?;
            file.floats("structure.floor", &[1], &[bounds.floor]);
        }
        if let Some(layer) = &self.latency {
            write(&mut file, "latency.slope", &layer.drive.weight.squeeze_dim(1));
            write(&mut file, "latency.offset", &layer.drive.bias);
            layer.write_feedback(&mut file, "latency");
            file.floats("latency.scaling", &[2], &bounds.scaling);
            file.floats("latency.deviations", &[bounds.deviations.len()], &bounds.deviations);
            file.floats("latency.bound", &[1], &[bounds.bound]);
        }
        self.joint.drive.write(&mut file, "joint.drive");
        self.joint.write_feedback(&mut file, "joint");
        self.output.write(&mut file, "output");
        Ok(file.to_bytes()?)
    }
}

impl Forecast {
    /// The log probability of each label that came, and zero past the end.
    pub fn log_probabilities(&self) -> Tensor {
        let came = self.labels.clamp_min(0).unsqueeze(2);
        self.logits.log_softmax(2, None).gather(2, &came, false).squeeze_dim(2) * self.labels.ge(0)
    }
}
