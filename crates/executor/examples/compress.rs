//! Compresses standard input to standard output, in blocks and on all workers. `gunzip` reads the result.

use std::io::{self, Read, Write};

use executor::{BoxError, Executor, Stream};
use flate2::{Compression, write::GzEncoder};

const BLOCK: u64 = 256 << 10;

fn compress(
    executor: &Executor,
    mut input: impl Read + Send,
    mut output: impl Write + Send,
) -> Result<(), BoxError> {
    // An empty input still gets one block, since an empty file is not gzip.
    let mut is_first = true;
    let blocks = std::iter::from_fn(|| {
        let mut block = Vec::new();
        let read = input.by_ref().take(BLOCK).read_to_end(&mut block);
        (std::mem::take(&mut is_first) || !matches!(read, Ok(0))).then(|| read.map(|_| block))
    });
    let (mut stream, block) = Stream::new(blocks, 4 * executor.workers());
    let packed = stream.parallel(block, |block| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&block?)?;
        Ok(encoder.finish()?)
    });
    stream.serial(packed, |packed| Ok(output.write_all(&packed)?));
    executor.stream(stream)?;
    Ok(output.flush()?)
}

fn main() -> Result<(), BoxError> {
    compress(&Executor::new()?, io::stdin(), io::stdout())
}

#[test]
fn the_output_unpacks_to_the_input() {
    for lines in [0, 100_000] {
        let text: String = (0..lines).map(|line| format!("line {line}\n")).collect();
        let (mut packed, mut unpacked) = (Vec::new(), String::new());
        compress(&Executor::new().unwrap(), text.as_bytes(), &mut packed).unwrap();
        flate2::read::MultiGzDecoder::new(&packed[..]).read_to_string(&mut unpacked).unwrap();
        assert!(unpacked == text);
    }
}
