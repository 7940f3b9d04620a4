fuseplan 1
input x: f32[4, 8]
input g: f32[4, 1]
m = reduce_max_to(x, [4, 1])
e = equal(x, m)
k = cast(e, to=f32)
c = reduce_sum_to(k, [4, 1])
s = div(g, c)
y = mul(k, s)
output y
