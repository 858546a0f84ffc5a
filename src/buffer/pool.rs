//! Byte chains in pooled chunks.
//!
//! Pages are mapped from the system and unmapped once empty. The allocator would keep what each of
//! the Collector's many threads had freed, and resident memory would not follow the cap.

use std::collections::BTreeSet;

use memmap2::MmapMut;

/// A trace wastes half a chunk on average, and each chunk costs a link and a cache miss.
const CHUNK_BYTES: usize = 128;
const PAYLOAD_BYTES: usize = CHUNK_BYTES - size_of::<u32>();
const PAGE_CHUNKS: u32 = 1024;
const PAGE_BYTES: usize = PAGE_CHUNKS as usize * CHUNK_BYTES;

/// The bytes of one trace. Each chunk ends with the number of the next.
#[derive(Debug, Clone, Copy, Default)]
pub struct Chain {
    first: u32,
    last: u32,
    len: u32,
}

impl Chain {
    pub fn len(&self) -> usize {
        self.len as usize
    }
}

#[derive(Default)]
struct Page {
    memory: Option<MmapMut>,
    /// One bit for each chunk in use.
    taken: [u64; PAGE_CHUNKS as usize / 64],
    used: u32,
}

#[derive(Default)]
pub struct Pool {
    pages: Vec<Page>,
    /// The lowest is filled first, which lets the high ones drain after a burst.
    with_room: BTreeSet<u32>,
    mapped: usize,
    used: usize,
}

impl Pool {
    /// The bytes of the chunks in use.
    pub fn used_bytes(&self) -> usize {
        self.used * CHUNK_BYTES
    }

    /// The bytes taken from the system.
    pub fn capacity_bytes(&self) -> usize {
        self.mapped * PAGE_BYTES + self.pages.capacity() * size_of::<Page>()
    }

    pub fn append(&mut self, chain: &mut Chain, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let offset = chain.len() % PAYLOAD_BYTES;
            if offset == 0 {
                let chunk = self.allocate();
                if chain.len == 0 {
                    chain.first = chunk;
                } else {
                    self.chunk(chain.last)[PAYLOAD_BYTES..].copy_from_slice(&chunk.to_ne_bytes());
                }
                chain.last = chunk;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(PAYLOAD_BYTES - offset));
            self.chunk(chain.last)[offset..offset + part.len()].copy_from_slice(part);
            chain.len += part.len() as u32;
            bytes = rest;
        }
    }

    /// Appends the chain's bytes to `out`.
    pub fn read(&mut self, chain: Chain, out: &mut Vec<u8>) {
        self.walk(chain, out, |_, _| {});
    }

    /// Appends the chain's bytes to `out`, and frees its chunks.
    pub fn take(&mut self, chain: Chain, out: &mut Vec<u8>) {
        self.walk(chain, out, Self::free);
    }

    fn walk(&mut self, chain: Chain, out: &mut Vec<u8>, then: impl Fn(&mut Self, u32)) {
        let end = out.len() + chain.len();
        out.reserve(chain.len() + PAYLOAD_BYTES);
        let mut number = chain.first;
        while out.len() < end {
            let [payload @ .., a, b, c, d] = self.chunk(number);
            out.extend_from_slice(payload);
            let next = u32::from_ne_bytes([*a, *b, *c, *d]);
            then(self, number);
            number = next;
        }
        out.truncate(end);
    }

    #[inline]
    fn chunk(&mut self, number: u32) -> &mut [u8; CHUNK_BYTES] {
        let memory = self.pages[(number / PAGE_CHUNKS) as usize].memory.as_deref_mut();
        &mut memory.unwrap_or_default().as_chunks_mut().0[(number % PAGE_CHUNKS) as usize]
    }

    fn allocate(&mut self) -> u32 {
        let index = self.with_room.first().copied().unwrap_or_else(|| {
            self.pages.push(Page::default());
            self.with_room.insert(self.pages.len() as u32 - 1);
            self.pages.len() as u32 - 1
        });
        let page = &mut self.pages[index as usize];
        if page.memory.is_none() {
            page.memory = Some(MmapMut::map_anon(PAGE_BYTES).expect("out of memory"));
            self.mapped += 1;
        }
        let word = page.taken.iter().take_while(|&&word| word == u64::MAX).count();
        let bit = page.taken[word].trailing_ones();
        page.taken[word] |= 1 << bit;
        page.used += 1;
        self.used += 1;
        if page.used == PAGE_CHUNKS {
            self.with_room.remove(&index);
        }
        index * PAGE_CHUNKS + word as u32 * 64 + bit
    }

    fn free(&mut self, number: u32) {
        let index = number / PAGE_CHUNKS;
        let page = &mut self.pages[index as usize];
        if page.used == PAGE_CHUNKS {
            self.with_room.insert(index);
        }
        page.taken[(number % PAGE_CHUNKS / 64) as usize] &= !(1 << (number % 64));
        page.used -= 1;
        self.used -= 1;
        // The first page stays, or a trickle of traces would map and unmap it for each one.
        if page.used == 0 && index > 0 {
            page.memory = None;
            self.mapped -= 1;
        }
    }
}
