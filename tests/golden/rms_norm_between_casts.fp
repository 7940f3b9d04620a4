fuseplan 1
input x: f16[4, 8]
weight w: f16[8]
f = cast(x, to=f32)
q = powi(f)
t = reduce_sum(q, [-1])
v = div(t, f32(8.0))
p = add(v, f32(1e-6))
i = pow(p, f32(-0.5))
n = mul(f, i)
h = cast(n, to=f16)
y = mul(w, h)
output y
