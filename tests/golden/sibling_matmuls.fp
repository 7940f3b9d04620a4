fuseplan 1
input x: f32[2, 4, 64]
weight wq: f32[64, 16]
weight wk: f32[64, 8]
weight wv: f32[64, 8]
weight bq: f32[16]
weight bv: f32[8]
pq = matmul(x, wq)
q = add(bq, pq)
k = matmul(x, wk)
pv = matmul(x, wv)
v = add(pv, bv)
output q, k, v
