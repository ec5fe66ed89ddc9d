"""Heat spreading over a plate: our own OpenCL kernel takes each step, and tensorfill holds the
edges and a cooled spot at their temperatures. Nothing waits until the result is read."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import tensorfill

SIZE, STEPS = 64, 200

SOURCE = """
kernel void relax(global float* next, global const float* now, int pitch) {
  const int at = (get_global_id(1) + 1) * pitch + get_global_id(0) + 1;
  next[at] = 0.25f * ((now[at - 1] + now[at + 1]) + (now[at - pitch] + now[at + pitch]));
}
"""

rows, columns = np.ogrid[: SIZE + 2, : SIZE + 2]
is_cooled = (rows - 12) ** 2 + (columns - 32) ** 2 < 25

# A plate at 20 degrees, with a frame of one cell at 0 around it.
now = tensorfill.pad(tensorfill.full((SIZE, SIZE), 20, "float32", device="opencl"), 1)
spare = tensorfill.full_like(now, 0)
queue = now.queue
cooled = cla.to_device(queue, is_cooled)
relax = cl.Kernel(cl.Program(now.context, SOURCE).build(), "relax")
heat_now, heat_spare = (tensorfill.prepare_fill(plate[0, 16:-16], 100) for plate in (now, spare))

for _ in range(STEPS):
    heated = heat_now.run()
    pitch = np.int32(SIZE + 2)
    spare.add_event(
        relax(queue, (SIZE, SIZE), None, spare.data, now.data, pitch, wait_for=[heated])
    )
    tensorfill.fill(spare, 5, where=cooled)  # It waits for the event that was just added.
    now, spare, heat_now, heat_spare = spare, now, heat_spare, heat_now

expected = np.pad(np.full((SIZE, SIZE), 20, np.float32), 1)
expected[0, 16:-16] = 100
for _ in range(STEPS):
    across, down = (
        expected[1:-1, :-2] + expected[1:-1, 2:],
        expected[:-2, 1:-1] + expected[2:, 1:-1],
    )
    expected[1:-1, 1:-1] = 0.25 * (across + down)
    expected[is_cooled] = 5

result = now.get()
np.testing.assert_allclose(result, expected, rtol=1e-5)
print(f"{queue.device.name}: {result[1:-1, 1:-1].mean():.2f} degrees after {STEPS} steps")
