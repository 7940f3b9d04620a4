fuseplan 1
input u: f32[1, 8, 4]
input delta: f32[1, 8, 4]
weight A: f32[4, 16]
input B: f32[1, 8, 16]
input C: f32[1, 8, 16]
zeros = full([1, 4, 16], f32[1]([0.0]))
last, y = scan(zeros, u, delta, B, C, num_scan_inputs=4, scan_input_axes=[1, 1, 1, 1], scan_output_axes=[1]) {
    input h
    input ut
    input dt
    input bt
    input ct
    d = unsqueeze(dt, [2])
    rate = mul(d, A)
    gate = exp(rate)
    kept = mul(gate, h)
    du = mul(dt, ut)
    column = unsqueeze(du, [2])
    added = mul(column, bt)
    next = add(kept, added)
    weighted = mul(next, ct)
    yt = reduce_sum(weighted, [-1], keepdims=false)
    output next, yt
}
output y
