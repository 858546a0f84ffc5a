//! Byte chains in pooled chunks.
//!
//! Pages are mapped from the system and unmapped once empty. The allocator would keep what each of
//! the Collector's many threads had freed, and resident memory would not follow the cap.

use std::collections::BTreeSet;
use std::hint::black_box;

use memmap2::MmapMut;

/// A trace wastes half a chunk on average, and each chunk costs a link and a cache miss.
const CHUNK_BYTES: usize = 128;
const PAYLOAD_BYTES: usize = CHUNK_BYTES - size_of::<u32>();
/// A page is this part of the pool's limit, between the two sizes below.
const PAGES: usize = 64;
const SMALL_PAGE_BYTES: usize = 32 << 10;
/// The system can back this with one huge page, which spares most misses of the TLB.
const LARGE_PAGE_BYTES: usize = 2 << 20;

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
    taken: Vec<u64>,
    /// The words of `taken` before this are full.
    first_open: usize,
    used: u32,
}

pub struct Pool {
    /// A page has 2 to this power of chunks.
    page_bits: u32,
    pages: Vec<Page>,
    /// The lowest is filled first, which lets the high ones drain after a burst.
    with_room: BTreeSet<u32>,
    mapped: usize,
    used: usize,
}

impl Pool {
    pub fn new(max_bytes: usize) -> Self {
        let page_bytes = (max_bytes / PAGES).clamp(SMALL_PAGE_BYTES, LARGE_PAGE_BYTES);
        let page_bits = (page_bytes / CHUNK_BYTES).ilog2();
        Self { page_bits, pages: Vec::new(), with_room: BTreeSet::new(), mapped: 0, used: 0 }
    }

    /// The bytes of the chunks in use.
    pub fn used_bytes(&self) -> usize {
        self.used * CHUNK_BYTES
    }

    /// The bytes taken from the system.
    pub fn capacity_bytes(&self) -> usize {
        let chunks = self.mapped << self.page_bits;
        chunks * CHUNK_BYTES + chunks / 8 + self.pages.capacity() * size_of::<Page>()
    }

    pub fn append(&mut self, chain: &mut Chain, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let offset = chain.len() % PAYLOAD_BYTES;
            if offset == 0 {
                let chunk = self.allocate();
                if chain.len == 0 {
                    chain.first = chunk;
                } else {
                    self.chunk_mut(chain.last)[PAYLOAD_BYTES..]
                        .copy_from_slice(&chunk.to_ne_bytes());
                }
                chain.last = chunk;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(PAYLOAD_BYTES - offset));
            self.chunk_mut(chain.last)[offset..offset + part.len()].copy_from_slice(part);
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

    /// Brings chains into the cache. It steps along all of them together, so the misses overlap.
    pub fn prefetch(&self, mut chains: Vec<Chain>) {
        const MAX_STEPS: usize = 32;
        for _ in 0..MAX_STEPS {
            if chains.is_empty() {
                return;
            }
            chains.retain_mut(|chain| {
                let [first, .., a, b, c, d] = *self.chunk(chain.first);
                black_box(first);
                chain.first = u32::from_ne_bytes([a, b, c, d]);
                chain.len = chain.len.saturating_sub(PAYLOAD_BYTES as u32);
                chain.len > 0
            });
        }
    }

    /// Brings the place where a chain is appended to into the cache.
    #[inline]
    pub fn prefetch_end(&self, chain: Chain) {
        black_box(self.chunk(chain.last)[chain.len() % PAYLOAD_BYTES]);
    }

    /// A chunk's page, and its place in that.
    #[inline]
    fn locate(&self, number: u32) -> (usize, usize) {
        ((number >> self.page_bits) as usize, (number & ((1 << self.page_bits) - 1)) as usize)
    }

    #[inline]
    fn chunk(&self, number: u32) -> &[u8; CHUNK_BYTES] {
        let (page, index) = self.locate(number);
        &self.pages[page].memory.as_deref().unwrap_or_default().as_chunks().0[index]
    }

    #[inline]
    fn chunk_mut(&mut self, number: u32) -> &mut [u8; CHUNK_BYTES] {
        let (page, index) = self.locate(number);
        &mut self.pages[page].memory.as_deref_mut().unwrap_or_default().as_chunks_mut().0[index]
    }

    fn allocate(&mut self) -> u32 {
        let index = self.with_room.first().copied().unwrap_or_else(|| {
            self.pages.push(Page::default());
            self.with_room.insert(self.pages.len() as u32 - 1);
            self.pages.len() as u32 - 1
        });
        let page = &mut self.pages[index as usize];
        if page.memory.is_none() {
            page.memory = Some(map(CHUNK_BYTES << self.page_bits));
            page.taken = vec![0; (1 << self.page_bits) / 64];
            self.mapped += 1;
        }
        while page.taken[page.first_open] == u64::MAX {
            page.first_open += 1;
        }
        let bit = page.taken[page.first_open].trailing_ones();
        page.taken[page.first_open] |= 1 << bit;
        page.used += 1;
        self.used += 1;
        if page.used == 1 << self.page_bits {
            self.with_room.remove(&index);
        }
        (index << self.page_bits) + page.first_open as u32 * 64 + bit
    }

    fn free(&mut self, number: u32) {
        let (index, chunk) = self.locate(number);
        let page = &mut self.pages[index];
        if page.used == 1 << self.page_bits {
            self.with_room.insert(index as u32);
        }
        page.taken[chunk / 64] &= !(1 << (chunk % 64));
        page.first_open = page.first_open.min(chunk / 64);
        page.used -= 1;
        self.used -= 1;
    }

    /// Unmaps empty pages, but for a reserve that the usual ebb and flow does not use up.
    pub fn trim(&mut self) {
        let wanted = ((self.used + self.used / 4) >> self.page_bits) + 1;
        for page in self.pages.iter_mut().rev() {
            if self.mapped <= wanted {
                return;
            }
            if page.used == 0 && page.memory.is_some() {
                *page = Page::default();
                self.mapped -= 1;
            }
        }
    }
}

fn map(bytes: usize) -> MmapMut {
    let memory = MmapMut::map_anon(bytes).expect("out of memory");
    #[cfg(target_os = "linux")]
    if bytes == LARGE_PAGE_BYTES {
        // Only advice: a system without huge pages refuses it, and small ones work as well.
        _ = memory.advise(memmap2::Advice::HugePage);
    }
    memory
}
