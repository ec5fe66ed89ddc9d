"""The calls on textures: coding texels, uploading them, and shipping shaders."""
