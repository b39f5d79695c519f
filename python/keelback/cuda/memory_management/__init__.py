from keelback.cuda.memory_management.nrt import rtsys

__all__ = ["rtsys"]
