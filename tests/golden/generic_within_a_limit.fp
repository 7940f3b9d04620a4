# kernels: "generic": {"max_nodes": 2}
fuseplan 1
input x: f32[32, 64]
a = exp(x)
b = neg(a)
c = abs(b)
y = sqrt(c)
output y
