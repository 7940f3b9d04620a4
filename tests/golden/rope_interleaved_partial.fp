# kernels: "rope": {}
fuseplan 1
input x: f32[2, 4, 12]
input c: f32[4, 4]
input s: f32[4, 4]
start, rest = split(x, [8, 4], axis=2)
a = slice(start, [0], [8], [2], [2])
b = slice(start, [1], [8], [2], [2])
ac = mul(a, c)
bs = mul(b, s)
bc = mul(b, c)
as = mul(a, s)
p = sub(ac, bs)
q = add(bc, as)
p1 = unsqueeze(p, [3])
q1 = unsqueeze(q, [3])
j = concat(p1, q1, axis=3)
r = reshape(j, [2, 4, 8])
y = concat(r, rest, axis=2)
output y
