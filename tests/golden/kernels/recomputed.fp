fuseplan 1
input mask: bool[batch, 256]
input x: f32[batch, 256]
weight w: f32[256, 256]
m = cast(mask, to=f32)
a = mul(x, m)
p = matmul(a, w)
y = mul(p, m)
output y
