//! Operation names as vectors, from tables that the trainer folded BERT into.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokenizers::models::wordpiece::{WordPiece, WordPieceConfig};
use tokenizers::pipeline::Tokenize;

use super::file::{ModelError, ModelReader};
use super::lanes::Block;

const VOCABULARY: &str = "names.vocabulary";
/// The piece that stands for a word which the vocabulary cannot spell.
pub const UNKNOWN_PIECE: &str = "[UNK]";
/// Pieces read of one name, which bounds BERT's work on it.
const MAX_PIECES: usize = 62;

/// A service and operation name as lower-case words, without digits or punctuation.
///
/// Lone letters go too, since they are what is left of `v1` and the like.
pub fn words(service: &str, operation: &str) -> String {
    let words = [service, operation].into_iter().flat_map(|name| {
        name.split(|letter: char| !letter.is_alphabetic()).filter(|word| word.len() > 1)
    });
    words.take(MAX_PIECES).collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Splits [`words`] into the word pieces of a BERT vocabulary.
pub struct Pieces {
    model: WordPiece,
    scratch: Mutex<<WordPiece as Tokenize>::Scratch>,
}

impl Pieces {
    /// A piece's id is its index in `vocabulary`.
    pub fn new(vocabulary: &[String]) -> Result<Self, ModelError> {
        if !vocabulary.iter().any(|piece| piece == UNKNOWN_PIECE) {
            return Err(ModelError::tensor(VOCABULARY, format!("lacks {UNKNOWN_PIECE}")));
        }
        let mut config = WordPieceConfig::default();
        config.vocab = vocabulary.iter().cloned().zip(0..).collect();
        let model = WordPiece::from_config(config)
            .map_err(|error| ModelError::tensor(VOCABULARY, error.to_string()))?;
        Ok(Self { scratch: Mutex::new(model.init_scratch()), model })
    }

    /// The ids of the first pieces; at least one.
    pub fn split(&self, words: &str) -> Vec<usize> {
        let words = if words.is_empty() { UNKNOWN_PIECE } else { words };
        let (mut scratch, mut pieces) = (self.scratch.lock(), Vec::new());
        for word in words.split(' ') {
            self.model
                .tokenize(word, &mut scratch, &mut pieces)
                .expect("only a vocabulary without the unknown piece can fail");
        }
        pieces.iter().take(MAX_PIECES).map(|piece| piece.id() as usize).collect()
    }
}

pub(super) struct Names {
    width: usize,
    /// The row in `known_vectors` of each name seen in training.
    known: HashMap<String, usize>,
    known_vectors: Vec<f32>,
    pieces: Pieces,
    piece_vectors: Vec<f32>,
}

impl Names {
    pub fn present(file: &ModelReader<'_>) -> bool {
        file.has(VOCABULARY)
    }

    pub fn read(file: &mut ModelReader<'_>, width: usize) -> Result<Self, ModelError> {
        let known: Vec<String> = file.json("names.known")?;
        let vocabulary: Vec<String> = file.json(VOCABULARY)?;
        Ok(Self {
            width,
            known_vectors: file.floats("names.known_vectors", &[known.len(), width])?,
            known: known.into_iter().zip(0..).collect(),
            piece_vectors: file.floats("names.piece_vectors", &[vocabulary.len(), width])?,
            pieces: Pieces::new(&vocabulary)?,
        })
    }

    /// The trained vector of a known name, or else the mean of its pieces' vectors.
    pub fn embed(&self, service: &str, operation: &str) -> Box<[f32]> {
        let words = words(service, operation);
        if let Some(row) = self.known.get(&words) {
            return self.known_vectors[row * self.width..][..self.width].into();
        }
        let pieces = self.pieces.split(&words);
        let mean = |lane: usize| {
            let values = pieces.iter().map(|piece| self.piece_vectors[piece * self.width + lane]);
            values.sum::<f32>() / pieces.len() as f32
        };
        (0..self.width).map(mean).collect()
    }
}

/// Adds a vector to a row. An empty one adds nothing.
#[inline]
pub(super) fn add(row: &mut [Block], vector: &[f32]) {
    for (block, values) in row.iter_mut().zip(vector.as_chunks::<{ super::LANES }>().0) {
        block.0 = std::array::from_fn(|lane| block.0[lane] + values[lane]);
    }
}
