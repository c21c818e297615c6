"""A nearly maximum flow to start the search from, by primal-dual iterations (Chambolle and Pock, 2011).

Each node's height gathers its excess, and each edge's flow gathers the difference in height of its ends, within its
capacity. The heights leak, so the excess evens out as in total-variation denoising: in the limit it is positive all
over the object and negative elsewhere. A search would move that excess one voxel's worth at a time.

The iterations work on a rounded copy in 16 bits. Their flow is clipped to the true residuals on its way back, so it is
valid however poor it is: nothing here can change a mask.
"""
