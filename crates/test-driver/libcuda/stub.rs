//! What a toolkit's `libcuda.so` is: it can be linked against, and its calls fail.

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> u32 {
    const STUB_LIBRARY: u32 = 34;
    STUB_LIBRARY
}
