fuseplan 1
input x: f32[32, 64]
a = abs(x)
c = cos(a)
s = sin(a)
output c, s
