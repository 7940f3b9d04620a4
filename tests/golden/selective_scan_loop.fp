# The first state is given, and the last is an output.
fuseplan 1
input first: f32[batch, 4, 16]
input u: f32[batch, length, 4]
input delta: f32[batch, length, 4]
weight A: f32[4, 16]
input B: f32[batch, length, 1, 16]
input C: f32[batch, length, 1, 16]
sizes = shape(u)
steps = index_select(sizes, 1)
last, y = loop(steps, _, first) {
    input i: i64[]
    input go: bool[]
    input h
    ut = index_select(u, i, axis=1)
    dt = index_select(delta, i, axis=1)
    bt = index_select(B, i, axis=1)
    ct = index_select(C, i, axis=1)
    d = unsqueeze(dt, [2])
    column = unsqueeze(ut, [2])
    rate = mul(A, d)
    gate = exp(rate)
    kept = mul(h, gate)
    db = mul(d, bt)
    added = mul(db, column)
    next = add(added, kept)
    weighted = mul(ct, next)
    yt = reduce_sum(weighted, [2], keepdims=false)
    output go, next, yt
}
output y, last
