fuseplan 1
input x: f32[4, 8]
input r: f32[4, 8]
weight w: f32[8]
s = add(x, r)
q = mul(s, s)
v = reduce_mean(q, [-1])
p = add(v, f32(1e-6))
d = sqrt(p)
n = div(s, d)
y = mul(w, n)
output y, s
