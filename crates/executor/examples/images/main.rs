//! Sharpens a batch of PNG files. CPUs decode and encode them, and whatever GPU there is filters them.
//!
//! `images OUT IN.png...` writes a file of the same name into the folder `OUT` for each. The filter is in
//! whole numbers, so the pictures are the same on any GPU and with none.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use executor::{BoxError, Executor, Graph};
use png::{BitDepth, ColorType, Transformations};

/// Red, green, blue and alpha.
type Pixel = [u8; 4];

fn open(file: &Path) -> Result<png::Reader<BufReader<File>>, BoxError> {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(file)?));
    decoder.set_transformations(Transformations::ALPHA | Transformations::STRIP_16);
    Ok(decoder.read_info()?)
}

fn decode(file: &Path, pixels: &mut [Pixel]) -> Result<(), BoxError> {
    let mut reader = open(file)?;
    if reader.output_color_type().0 == ColorType::Rgba {
        reader.next_frame(pixels.as_flattened_mut())?;
    } else {
        let mut greys = vec![[0; 2]; pixels.len()];
        reader.next_frame(greys.as_flattened_mut())?;
        pixels.iter_mut().zip(greys).for_each(|(pixel, [grey, alpha])| *pixel = [grey, grey, grey, alpha]);
    }
    Ok(())
}

fn encode(file: &Path, [width, height]: [u32; 2], pixels: &[Pixel]) -> Result<(), BoxError> {
    let mut encoder = png::Encoder::new(BufWriter::new(File::create(file)?), width, height);
    encoder.set_color(ColorType::Rgba);
    encoder.set_depth(BitDepth::Eight);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    Ok(writer.finish()?)
}

/// What `sharpen.wgsl` does: each pixel moves away from the mean of the 5 by 5 around it.
fn sharpen(size: [u32; 2], pixels: &[Pixel], sharpened: &mut [Pixel]) {
    let [width, height] = size.map(|side| side as isize);
    let pixel =
        |x: isize, y: isize| pixels[(y.clamp(0, height - 1) * width + x.clamp(0, width - 1)) as usize];
    for (index, result) in (0..).zip(sharpened) {
        let (x, y) = (index % width, index / width);
        let mut sum = [0; 3];
        for neighbour in (-2..=2).flat_map(|down| (-2..=2).map(move |right| pixel(x + right, y + down))) {
            sum.iter_mut().zip(neighbour).for_each(|(sum, value)| *sum += i32::from(value));
        }
        *result = pixel(x, y);
        for (value, sum) in result.iter_mut().zip(sum) {
            *value = (2 * i32::from(*value) - sum / 25).clamp(0, 255) as u8;
        }
    }
}

/// Three tasks for each file.
fn batch<'a>(files: &'a [PathBuf], folder: &Path) -> Result<Graph<'a>, BoxError> {
    let mut graph = Graph::new();
    for file in files {
        let name = file.file_name().ok_or_else(|| format!("{} is no file", file.display()))?;
        let header = open(file).map_err(|error| format!("{}: {error}", file.display()))?;
        let (width, height) = header.info().size();
        let extent = [width as usize, height as usize];
        let size = graph.data([width, height]);
        let [pixels, sharpened] = [(); 2].map(|()| graph.scratch::<Pixel>(extent[0] * extent[1]));

        graph
            .try_add_with(pixels.overwrite(), |pixels| decode(file, pixels))
            .name(format!("decode {}", file.display()));
        graph
            .add_with((size.read(), pixels.read(), sharpened.overwrite()), |(size, from, to)| {
                sharpen(*size, from, to)
            })
            .wgsl(include_str!("sharpen.wgsl"), "sharpen", extent)
            // A first guess, so that the first plan knows the filter to be worth two copies.
            .cost(std::time::Duration::from_nanos(30 * u64::from(width) * u64::from(height)))
            .name(format!("sharpen {}", file.display()));
        let output = folder.join(name);
        let task_name = format!("encode {}", output.display());
        graph
            .try_add_with(sharpened.read(), move |pixels| encode(&output, [width, height], pixels))
            .name(task_name);
    }
    Ok(graph)
}

/// Returns how many of the pictures a GPU has filtered.
fn convert(executor: &Executor, files: &[PathBuf], folder: &Path) -> Result<usize, BoxError> {
    fs::create_dir_all(folder)?;
    for (index, file) in files.iter().enumerate() {
        let Some(name) = file.file_name() else { continue };
        if folder.join(name).exists()
            || files[..index].iter().any(|earlier| earlier.file_name() == Some(name))
        {
            return Err(format!("{} would be overwritten", folder.join(name).display()).into());
        }
    }
    let mut graph = batch(files, folder)?;
    executor.gpu_choices(&graph).iter().for_each(|choice| println!("{choice}"));
    graph.set_tracing(true);
    executor.run(&mut graph)?;
    let trace = graph.trace().ok_or("there is no trace")?;
    Ok(trace.spans().iter().filter(|span| executor.machine()[span.device].kind() == "gpu").count())
}

fn main() -> Result<(), BoxError> {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(PathBuf::from));
    let Some((folder, files @ [_, ..])) = paths.split_first() else {
        return Err("usage: images OUT IN.png...".into());
    };
    let executor = Executor::new()?;
    // Each batch has all its pictures in memory at once.
    let mut on_gpus = 0;
    for files in files.chunks(4 * executor.workers()) {
        on_gpus += convert(&executor, files, folder)?;
    }
    println!("sharpened {} pictures, {on_gpus} of them on a GPU", files.len());
    Ok(())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_spot_darkens_its_neighbours_and_keeps_its_alpha() {
        let mut pixels = [[100, 100, 100, 7]; 25];
        pixels[12] = [200, 100, 0, 9];
        let mut sharpened = pixels;
        sharpen([5, 5], &pixels, &mut sharpened);
        assert_eq!([sharpened[12], sharpened[11]], [[255, 100, 0, 9], [96, 100, 104, 7]]);
    }

    #[test]
    #[ignore = "needs a wgpu adapter"]
    fn a_wgpu_adapter_gives_the_same_pictures_as_the_cpus() {
        test_driver::Setup::new().run_alone(|| {
            let folder = tempfile::tempdir().unwrap();
            let path = |name: &str| folder.path().join(name);
            let mut random = fastrand::Rng::with_seed(1);
            let sizes = [[1, 1], [17, 33], [400, 300], [301, 400], [400, 299], [399, 300]];
            let files = sizes.map(|[width, height]| {
                let file = path(&format!("{width}x{height}.png"));
                let pixels = Vec::from_iter((0..width * height).map(|_| random.u32(..).to_le_bytes()));
                encode(&file, [width, height], &pixels).unwrap();
                file
            });
            let builder = Executor::builder().workers(1);
            assert!(
                convert(&builder.clone().software_gpu(true).build().unwrap(), &files, &path("gpu")).unwrap()
                    > 0
            );
            assert_eq!(convert(&builder.gpus([]).build().unwrap(), &files, &path("cpu")).unwrap(), 0);
            for name in files.iter().filter_map(|file| file.file_name()) {
                assert!(
                    fs::read(path("gpu").join(name)).unwrap() == fs::read(path("cpu").join(name)).unwrap(),
                    "{name:?}"
                );
            }
        });
    }
}
