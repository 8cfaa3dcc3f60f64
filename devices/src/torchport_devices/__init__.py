"""What every plug-in device needs: registration, memory, and the host side of the operators. All of it is private."""
