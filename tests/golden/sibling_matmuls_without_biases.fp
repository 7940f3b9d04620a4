# The products are bound by arithmetic, and the transposes add a bias almost for free.
fuseplan 1
input x: f32[128, 512]
weight wq: f32[512, 128]
weight wk: f32[512, 128]
weight bq: f32[128]
weight bk: f32[128]
pq = matmul(x, wq)
sq = add(pq, bq)
q = transpose(sq)
pk = matmul(x, wk)
sk = add(pk, bk)
k = transpose(sk)
output q, k
