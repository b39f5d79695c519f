"""What a lowering function needs to fill in a struct."""

from keelback._constructors import create_struct_proxy

__all__ = ["create_struct_proxy"]
