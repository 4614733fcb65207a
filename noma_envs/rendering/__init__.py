"""Pictures of a slot. These modules load matplotlib, so they are imported only when a picture is asked for."""
