// A pixel is one word: red in its lowest byte, and alpha in its highest.
@group(0) @binding(0) var<uniform> size: vec2u;
@group(0) @binding(1) var<storage> pixels: array<u32>;
@group(0) @binding(2) var<storage, read_write> sharpened: array<u32>;

fn pixel(place: vec2i) -> vec4i {
    let inside = vec2u(clamp(place, vec2i(0), vec2i(size) - 1));
    return vec4i(unpack4xU8(pixels[inside.y * size.x + inside.x]));
}

@compute @workgroup_size(16, 16)
fn sharpen(@builtin(global_invocation_id) id: vec3u) {
    if any(id.xy >= size) {
        return;
    }
    var sum = vec4i(0);
    for (var y = -2; y <= 2; y++) {
        for (var x = -2; x <= 2; x++) {
            sum += pixel(vec2i(id.xy) + vec2i(x, y));
        }
    }
    let own = pixel(vec2i(id.xy));
    let colour = clamp(2 * own.rgb - sum.rgb / 25, vec3i(0), vec3i(255));
    sharpened[id.y * size.x + id.x] = pack4xU8(vec4u(vec4i(colour, own.a)));
}
