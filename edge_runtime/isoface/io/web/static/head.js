// The rotatable 3D head, in WebGL. It is redrawn only on a change.

import { $, setText } from "./dom.js";
import { readGlb } from "./glb.js";

const VERTEX_SHADER_SOURCE = `
  attribute vec3 position, normal;
  attribute vec2 coordinate;
  attribute float opacity;
  uniform vec2 rotation, scale;
  varying vec2 vCoordinate;
  varying float vFacing, vOpacity;
  vec3 rotatePoint(vec3 p) {
    vec2 c = cos(rotation), s = sin(rotation);
    p.xz = vec2(c.x * p.x + s.x * p.z, c.x * p.z - s.x * p.x);
    return vec3(p.x, c.y * p.y - s.y * p.z, s.y * p.y + c.y * p.z);
  }
  void main() {
    vec3 p = rotatePoint(position);
    vCoordinate = coordinate;
    vOpacity = opacity;
    vFacing = rotatePoint(normal).z;
    gl_Position = vec4(p.xy * scale, -0.3 * p.z, 1.0 - 0.15 * p.z);
  }`;
// The texture already contains the scene's illumination, so the shading is weak.
const FRAGMENT_SHADER_SOURCE = `
  precision mediump float;
  uniform sampler2D textureMap;
  varying vec2 vCoordinate;
  varying float vFacing, vOpacity;
  void main() {
    vec3 color = texture2D(textureMap, vCoordinate).rgb;
    color = gl_FrontFacing ? color * (0.7 + 0.36 * vFacing) : vec3(0.16, 0.19, 0.23);
    gl_FragColor = vec4(color, 1.0) * vOpacity * vOpacity;
  }`;
// Two margin rings follow the face's vertices. They fade out, as they contain background besides hair.
const FACE_VERTEX_COUNT = 468, RING_VERTEX_COUNT = 36, RING_OPACITY = [0.5, 0];
const INITIAL_ROTATION = [0.25, 0.05], MAX_ROTATION = [1.5, 0.9]; // radians: yaw, pitch
const KEY_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const canvas = $("head");
let gl, program, rotation = INITIAL_ROTATION, indexCount = 0;
let pendingDownload = null, cleanups = [];

/** `download` is a promise of the glTF file. */
export async function showHead(download) {
  pendingDownload = download;
  try {
    const mesh = readGlb(await (await download).arrayBuffer());
    const textureImage = await createImageBitmap(mesh.image);
    if (pendingDownload !== download) return;
    clearHead();
    uploadMesh(mesh, textureImage);
    textureImage.close();
    drawHead();
    setText($("head-note"), "Drag or use the arrow keys to turn");
  } catch (error) {
    if (pendingDownload === download || !pendingDownload) setText($("head-note"), error.message);
  }
}

export function clearHead() {
  for (const cleanup of cleanups) cleanup();
  [pendingDownload, cleanups, indexCount, rotation] = [null, [], 0, INITIAL_ROTATION];
  setText($("head-note"), "");
  drawHead();
}

function initWebGl() {
  gl = canvas.getContext("webgl");
  if (!gl) throw new Error("This browser has no WebGL; Export gives the head as a file.");
  program = gl.createProgram();
  for (const [shaderType, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER_SOURCE], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER_SOURCE]]) {
    const shader = gl.createShader(shaderType);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  gl.useProgram(program);
  gl.enable(gl.DEPTH_TEST);
  gl.enable(gl.BLEND);
  gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);
}

function uploadMesh({ positions, coordinates, indices, min, max }, textureImage) {
  if (!gl) initWebGl();
  const uploadBuffer = (target, values) => {
    const buffer = gl.createBuffer();
    gl.bindBuffer(target, buffer);
    gl.bufferData(target, values, gl.STATIC_DRAW);
    cleanups.push(() => gl.deleteBuffer(buffer));
  };
  const radius = (max[1] - min[1]) / 2;
  const pivot = [(min[0] + max[0]) / 2, (min[1] + max[1]) / 2, 0.4 * min[2] + 0.6 * max[2]];
  const centered = positions.map((value, i) => (value - pivot[i % 3]) / radius);
  const opacity = Float32Array.from({ length: positions.length / 3 },
    (_, i) => RING_OPACITY[Math.floor((i - FACE_VERTEX_COUNT) / RING_VERTEX_COUNT)] ?? 1);
  const attributes = [
    ["position", centered, 3],
    ["normal", computeNormals(centered, indices), 3],
    ["coordinate", coordinates, 2],
    ["opacity", opacity, 1],
  ];
  for (const [name, values, width] of attributes) {
    uploadBuffer(gl.ARRAY_BUFFER, values);
    gl.enableVertexAttribArray(gl.getAttribLocation(program, name));
    gl.vertexAttribPointer(gl.getAttribLocation(program, name), width, gl.FLOAT, false, 0, 0);
  }
  uploadBuffer(gl.ELEMENT_ARRAY_BUFFER, indices);
  const texture = gl.createTexture();
  cleanups.push(() => gl.deleteTexture(texture));
  gl.bindTexture(gl.TEXTURE_2D, texture);
  gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, textureImage);
  gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.LINEAR);
  for (const wrap of [gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) gl.texParameteri(gl.TEXTURE_2D, wrap, gl.CLAMP_TO_EDGE);
  indexCount = indices.length;
}

/** Returns each vertex's normal: the area-weighted mean of its triangles' normals. */
function computeNormals(positions, indices) {
  const sums = new Float32Array(positions.length);
  for (let first = 0; first < indices.length; first += 3) {
    const offsets = [...indices.subarray(first, first + 3)].map((index) => 3 * index);
    const [u, v] = [1, 2].map((end) => [0, 1, 2].map((k) => positions[offsets[end] + k] - positions[offsets[0] + k]));
    for (const [k, i, j] of [[0, 1, 2], [1, 2, 0], [2, 0, 1]]) {
      for (const offset of offsets) sums[offset + k] += u[i] * v[j] - u[j] * v[i];
    }
  }
  return sums.map((sum, i) => sum / (Math.hypot(...sums.subarray(i - (i % 3), i - (i % 3) + 3)) || 1));
}

function drawHead() {
  if (!gl) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio) || 1);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  gl.viewport(0, 0, width, height);
  gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
  if (!indexCount) return;
  const side = 0.82 * Math.min(width, height);
  gl.uniform2f(gl.getUniformLocation(program, "scale"), side / width, side / height);
  gl.uniform2fv(gl.getUniformLocation(program, "rotation"), rotation);
  gl.drawElements(gl.TRIANGLES, indexCount, gl.UNSIGNED_SHORT, 0);
}

function rotateBy(deltas) {
  rotation = rotation.map((angle, i) => Math.max(-MAX_ROTATION[i], Math.min(angle + deltas[i], MAX_ROTATION[i])));
  drawHead();
}

canvas.onpointerdown = (downEvent) => {
  let lastEvent = downEvent;
  canvas.setPointerCapture(downEvent.pointerId);
  canvas.onpointermove = (moveEvent) => {
    rotateBy([(moveEvent.clientX - lastEvent.clientX) / 120, (moveEvent.clientY - lastEvent.clientY) / 120]);
    lastEvent = moveEvent;
  };
};
canvas.onlostpointercapture = () => (canvas.onpointermove = null);
canvas.onkeydown = (event) => {
  if (!KEY_DIRECTIONS[event.key]) return;
  event.preventDefault();
  rotateBy(KEY_DIRECTIONS[event.key].map((step) => 0.15 * step));
};
// Mobile browsers drop the WebGL context of a background page; the next head uses the restored one.
canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
canvas.addEventListener("webglcontextrestored", initWebGl);
new ResizeObserver(drawHead).observe(canvas);
