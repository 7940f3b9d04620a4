fuseplan 1
input u: f32[8, 1, 2, 4, 1]
input delta: f32[8, 1, 2, 1, 1]
weight A: f32[2, 1, 1]
input B: f32[8, 1, 2, 1, n]
input C: f32[8, 1, 2, 1, n]
n = shape(B, start=4)
sizes = concat([1, 2, 4], n)
zeros = full(sizes, f32[1]([0.0]))
last, y = scan(zeros, u, delta, B, C, num_scan_inputs=4) {
    input h
    input ut
    input dt
    input bt
    input ct
    rate = mul(dt, A)
    gate = exp(rate)
    kept = mul(gate, h)
    db = mul(dt, bt)
    added = mul(ut, db)
    next = add(kept, added)
    weighted = mul(next, ct)
    yt = reduce_sum(weighted, [-1], keepdims=false)
    output next, yt
}
output y
