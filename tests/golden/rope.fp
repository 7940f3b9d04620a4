# kernels: "rope": {}
fuseplan 1
input x: f32[2, 4, 8]
input angles: f32[4, 4]
e = concat(angles, angles, axis=1)
c = cos(e)
s = sin(e)
a = slice(x, [0], [4], [2])
b = slice(x, [4], [8], [2])
n = neg(b)
t = concat(n, a, axis=2)
p = mul(x, c)
q = mul(t, s)
y = add(p, q)
output y
