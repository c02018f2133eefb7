//! Readers of gzip and zstd streams.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::bufread::GzDecoder;
use zstd::zstd_safe::{self, DCtx, DParameter, InBuffer, OutBuffer};

use crate::runtime::budget::{Budget, ROOM_TO_READ, size_text};
use crate::runtime::error::Error;

/// The longest window that zstd writes, as a power of two.
const MAX_WINDOW_LOG: u32 = 31;
/// A window takes memory only as it is filled, so a stream is never refused before it has given this many bytes.
const SHORT_STREAM: usize = 4 << 20;

/// The members of a gzip stream, one after another. Zeros may follow each, as tools that write whole blocks add them.
pub struct Gzip<R> {
    /// The member that is being read, until the stream has ended.
    member: Option<GzDecoder<R>>,
}

impl<R: BufRead> Gzip<R> {
    pub fn new(stream: R) -> Self {
        Self { member: Some(GzDecoder::new(stream)) }
    }
}

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let count = member.read(to)?;
            if count > 0 || to.is_empty() {
                return Ok(count);
            }
            let has_more = skip_zeros(member.get_mut())?;
            if let Some(ended) = self.member.take()
                && has_more
            {
                self.member = Some(GzDecoder::new(ended.into_inner()));
            }
        }
        Ok(0)
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(stream: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = stream.fill_buf()?;
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(!bytes.is_empty());
        }
        stream.consume(zeros);
    }
}

/// The frames of a zstd stream, with any window that the budget holds. Each frame names its own window, and the `zstd`
/// crate's reader does not tell what that takes.
pub struct Zstd<R> {
    stream: R,
    context: DCtx<'static>,
    is_inside_frame: bool,
    /// The bytes that it has given.
    given: usize,
    budget: Budget,
    /// Where it tells the memory that it needs.
    memory: Arc<AtomicUsize>,
}

fn damaged(code: zstd_safe::ErrorCode) -> Error {
    Error::damaged(zstd_safe::get_error_name(code))
}

impl<R: BufRead> Zstd<R> {
    pub fn new(stream: R, budget: Budget, memory: Arc<AtomicUsize>) -> io::Result<Self> {
        let mut context = DCtx::create();
        context.set_parameter(DParameter::WindowLogMax(MAX_WINDOW_LOG)).map_err(damaged)?;
        Ok(Self { stream, context, is_inside_frame: false, given: 0, budget, memory })
    }

    fn check_memory(&self) -> io::Result<()> {
        if self.given < SHORT_STREAM {
            return Ok(());
        }
        let bytes = self.context.sizeof();
        if self.memory.fetch_max(bytes, Ordering::Relaxed) < bytes {
            let purpose = format!("decompressing it, which takes {} for its zstd window,", size_text(bytes));
            self.budget.check(bytes, bytes + ROOM_TO_READ, &purpose)?;
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let mut output = OutBuffer::around(to);
        while output.pos() == 0 && output.capacity() > 0 {
            let mut input = InBuffer::around(self.stream.fill_buf()?);
            let has_ended = input.src.is_empty();
            if has_ended && !self.is_inside_frame {
                break;
            }
            self.is_inside_frame = self.context.decompress_stream(&mut output, &mut input).map_err(damaged)? > 0;
            let used = input.pos();
            self.stream.consume(used);
            if has_ended && self.is_inside_frame && output.pos() == 0 {
                return Err(Error::damaged("its last zstd frame is incomplete").into());
            }
        }
        self.given += output.pos();
        self.check_memory()?;
        Ok(output.pos())
    }
}
