//! BERT's vector for each operation, computed once, and the tables that replace BERT in serving.

use std::cmp::Reverse;
use std::collections::HashMap;

use anyhow::Result;
use oddtrace_core::model::ModelWriter;
use oddtrace_core::model::names::{UNKNOWN_PIECE, words};
use tch::{Device, Kind, Tensor};

use crate::bert::Bert;
use crate::nets::write;
use crate::sample::{Operation, Sample};

/// The most frequent names go through BERT, at about 20 ms each; the rest get the mean vector.
const MAX_NAMES: usize = 2048;
/// The ridge penalty of the fit from pieces to names, relative to the pieces' variance.
const RIDGE: f64 = 0.01;

pub struct Names {
    texts: Vec<String>,
    /// One row for each text, centred and of length 1 on average, then a row of zeros.
    vectors: Tensor,
    /// For each operation, its row in `vectors`.
    rows: Tensor,
    /// For each text, the mean of its pieces' embeddings.
    spellings: Tensor,
    /// The pieces that cleaned names can hold, and their embeddings.
    vocabulary: Vec<String>,
    piece_embeddings: Tensor,
}

impl Names {
    /// Encodes the operations that occur in `samples`.
    pub fn new(bert: &Bert, operations: &[Operation], samples: &[&Sample]) -> Result<Self> {
        let cleaned: Vec<_> = operations.iter().map(|op| words(&op.service, &op.name)).collect();
        let mut counts = HashMap::<&str, usize>::new();
        for &operation in samples.iter().flat_map(|sample| &sample.operations) {
            *counts.entry(&cleaned[operation]).or_default() += 1;
        }
        let mut texts: Vec<String> = counts.keys().map(|&text| text.to_owned()).collect();
        texts.sort_by_cached_key(|text| (Reverse(counts[text.as_str()]), text.clone()));
        texts.truncate(MAX_NAMES);
        let numbers: HashMap<_, _> = texts.iter().zip(0_i64..).collect();
        let row = |text| numbers.get(text).copied().unwrap_or(texts.len() as i64);
        let rows = Tensor::from_slice(&cleaned.iter().map(row).collect::<Vec<_>>());

        // BERT's vectors all point much the same way; what tells names apart is the remainder.
        let vectors = bert.encode(&texts)?;
        let vectors = &vectors - vectors.mean_dim(0, true, None);
        let length = (vectors.square().sum(None) / texts.len() as f64).sqrt();
        let vectors =
            (vectors / length.clamp_min(f64::from(f32::EPSILON))).constant_pad_nd([0, 0, 0, 1]);

        let embeddings = |ids: &[usize]| bert.piece_embeddings.index_select(0, &indices(ids));
        let spelling =
            |text: &String| embeddings(&bert.pieces.split(text)).mean_dim(0, false, None);
        let spellings = Tensor::stack(&texts.iter().map(spelling).collect::<Vec<_>>(), 0);
        let (ids, vocabulary): (Vec<_>, Vec<_>) = bert
            .vocabulary
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, piece)| can_occur(piece))
            .unzip();
        Ok(Self { texts, vectors, rows, spellings, vocabulary, piece_embeddings: embeddings(&ids) })
    }

    /// How many names went through BERT.
    pub fn count(&self) -> usize {
        self.texts.len()
    }

    pub fn dimensions(&self) -> i64 {
        self.vectors.size()[1]
    }

    /// The number of the name that an operation has, counting as [`Names::write`] does.
    pub fn number_of(&self, operation: usize) -> usize {
        self.rows.int64_value(&[operation as i64]) as usize
    }

    /// One column for each operation.
    pub fn project(&self, projection: &Tensor) -> Tensor {
        projection.mm(&self.vectors.tr()).index_select(1, &self.rows)
    }

    /// Writes the projected vectors of the names whose number passes `is_known`, and of all pieces.
    ///
    /// A piece's vector is a linear function of its BERT embedding, fitted by ridge regression so
    /// that the mean over a known name's pieces comes close to that name's vector.
    pub fn write(
        &self,
        file: &mut ModelWriter,
        projection: &Tensor,
        is_known: impl Fn(usize) -> bool,
    ) -> Result<()> {
        let known: Vec<_> = (0..self.texts.len()).filter(|&number| is_known(number)).collect();
        let texts: Vec<_> = known.iter().map(|&number| &self.texts[number]).collect();
        let vectors = self.vectors.index_select(0, &indices(&known)).mm(&projection.detach().tr());
        let spellings = self.spellings.index_select(0, &indices(&known));

        let (centre, mean) = (spellings.mean_dim(0, true, None), vectors.mean_dim(0, true, None));
        let spellings = spellings - &centre;
        let gram = spellings.mm(&spellings.tr());
        let penalty = gram.diag(0).mean(None) * RIDGE + f64::from(f32::EPSILON);
        let gram = gram + Tensor::eye(known.len() as i64, (Kind::Float, Device::Cpu)) * penalty;
        let map = spellings.tr().mm(&Tensor::f_linalg_solve(&gram, &(&vectors - &mean), true)?);

        file.json("names.known", &texts)?;
        write(file, "names.known_vectors", &vectors);
        file.json("names.vocabulary", &self.vocabulary)?;
        let offset = mean - centre.mm(&map);
        write(file, "names.piece_vectors", &offset.addmm(&self.piece_embeddings, &map));
        Ok(())
    }
}

fn can_occur(piece: &str) -> bool {
    piece == UNKNOWN_PIECE || piece.trim_start_matches("##").chars().all(char::is_alphabetic)
}

fn indices(values: &[usize]) -> Tensor {
    Tensor::from_slice(&values.iter().map(|&value| value as i64).collect::<Vec<_>>())
}
