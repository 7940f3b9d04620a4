fuseplan 1
input x: f32[4, 8]
input g: f32[4, 8]
weight w: f32[8]
input m: f32[4, 1]
input i: f32[4, 1]
d = sub(x, m)
n = mul(d, i)
k = mul(g, w)
a = mul(k, f32(8.0))
b = reduce_sum(k, [1])
kn = mul(k, n)
c = reduce_sum(kn, [1])
j = mul(n, c)
l = sub(a, b)
t = sub(l, j)
e = div(i, f32(8.0))
y = mul(e, t)
output y
