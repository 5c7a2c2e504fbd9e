// Reads the single textured mesh of a binary glTF file written by the server.

const ARRAY_TYPES = { 5123: Uint16Array, 5125: Uint32Array, 5126: Float32Array };

export function readGlb(buffer) {
  const jsonLength = new DataView(buffer).getUint32(12, true);
  const gltf = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 20, jsonLength)));
  const readBufferView = (index) => {
    const { byteOffset = 0, byteLength } = gltf.bufferViews[index], start = 28 + jsonLength + byteOffset;
    return buffer.slice(start, start + byteLength);
  };
  const readAccessor = (index, componentCount) => {
    const { bufferView, byteOffset = 0, componentType, count } = gltf.accessors[index];
    return new ARRAY_TYPES[componentType](readBufferView(bufferView), byteOffset, count * componentCount);
  };
  const { attributes, indices } = gltf.meshes[0].primitives[0];
  const { min, max } = gltf.accessors[attributes.POSITION];
  return {
    positions: readAccessor(attributes.POSITION, 3),
    coordinates: readAccessor(attributes.TEXCOORD_0, 2),
    indices: Uint16Array.from(readAccessor(indices, 1)),
    image: new Blob([readBufferView(gltf.images[0].bufferView)]),
    min,
    max,
  };
}
