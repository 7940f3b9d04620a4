fuseplan 1
input x: f32[2, 64]
weight q: i8[16, 64]
weight scale: f32[]
weight b: f32[16]
w = dequantize(q, scale)
y = fused_linear(x, w, b, trans_b=true)
output y
