from slotlab.engine.cuda.plan import Placement, Team
def choose_team(lowered, layout, learners, device):
    size = Placement(lowered, layout, Team(1, 32), 10**9).shared_size
    together = 32
    while together > 1 and (4 * size * together > device.shared_bytes / 2 or learners < together * device.multiprocessors / 2):
        together //= 2
    return Team(together, max(8, min(256, 256 // together, 1 << (size // 40).bit_length())) if together > 1 else max(32, min(256, 1 << (size // 40).bit_length())))
