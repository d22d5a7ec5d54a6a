import assert from 'node:assert/strict'
import { randomBytes, randomUUID } from 'node:crypto'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { get } from 'node:http'
import { tmpdir } from 'node:os'
import { text } from 'node:stream/consumers'
import { after, test, type TestContext } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  AuthenticationError,
  CommandExitError,
  FilesystemEventType,
  FileType,
  NotFoundError,
  Sandbox,
  type SandboxOpts,
  Template,
  TimeoutError,
} from 'e2b'

assert.match(process.env.E2B_API_URL ?? '', /^http:\/\/127\.0\.0\.1:/, 'test_node.py starts the server')

const box = await Sandbox.create({ timeoutMs: 3_600_000, envs: { SHARED: 'by all' }, allowInternetAccess: false })
after(() => box.kill())

async function create(t: TestContext, template = 'base', options: SandboxOpts = {}): Promise<Sandbox> {
  const made = await Sandbox.create(template, { allowInternetAccess: false, ...options })
  t.after(() => made.kill())
  return made
}

async function until(reached: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await reached())) await sleep(50)
}

test('from create to kill', async (t) => {
  const made = await create(t, 'base', { timeoutMs: 100_000, metadata: { task: '7' } })
  const info = await made.getInfo()
  assert.deepEqual([info.templateId, info.metadata, info.state], ['base', { task: '7' }, 'running'])
  assert.equal(info.endAt.getTime() - info.startedAt.getTime(), 100_000)
  await made.setTimeout(500_000)
  assert.ok((await made.getInfo()).endAt > info.endAt)
  assert.deepEqual([await made.isRunning(), await made.kill()], [true, true])
  assert.deepEqual([await made.isRunning(), await made.kill()], [false, false])
  await assert.rejects(Sandbox.connect(made.sandboxId), NotFoundError)
  await assert.rejects(made.commands.run('true'), TimeoutError)
  await assert.rejects(Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(40) }), AuthenticationError)
})

test('a list has filters and pages', async (t) => {
  const metadata = { 'a b': 'c&d=%41' }
  const made = [await create(t, 'base', { metadata }), await create(t, 'base', { metadata })]
  const pages = Sandbox.list({ query: { metadata, state: ['running'] }, limit: 1 })
  const found: string[] = []
  while (pages.hasNext) found.unshift(...(await pages.nextItems()).map((row) => row.sandboxId))
  assert.deepEqual(found, made.map((one) => one.sandboxId))
})

test('a process goes on after a pause', async (t) => {
  const made = await create(t)
  const reader = await made.commands.run('head -n 1', { background: true, stdin: true })
  await reader.disconnect()
  assert.deepEqual([await made.pause(), await made.pause(), await made.isRunning()], [true, false, false])
  const again = await Sandbox.connect(made.sandboxId)
  const joined = await again.commands.connect(reader.pid)
  await again.commands.sendStdin(reader.pid, 'héllo\n')
  assert.equal((await joined.wait()).stdout, 'héllo\n')
})

test('a snapshot and a fork have the files', async (t) => {
  const made = await create(t)
  await made.files.write('kept', 'then')
  const { snapshotId } = await made.createSnapshot()
  await made.files.write('kept', 'later')
  const [fork] = await made.fork({ timeoutMs: 600_000 })
  assert.ok(fork instanceof Sandbox)
  t.after(() => fork.kill())
  assert.equal(await fork.files.read('kept'), 'later')
  assert.equal(await (await create(t, snapshotId)).files.read('kept'), 'then')
  assert.deepEqual((await made.listSnapshots().nextItems()).map((one) => one.snapshotId), [snapshotId])
  assert.deepEqual([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.deleteSnapshot(snapshotId)], [true, false])
})

test('a network update', async (t) => {
  const made = await create(t)
  const rules = { 'api.example.test': [{ transform: { headers: { Authorization: 'Bearer not-a-real-key' } } }] }
  await made.updateNetwork({ allowOut: ['api.example.test'], denyOut: ['0.0.0.0/0'], rules })
  assert.deepEqual((await made.getInfo()).network?.allowOut, ['api.example.test'])
})

test('metrics', async () => {
  const latest = (await box.getMetrics()).at(-1)
  assert.ok(latest && latest.memUsed > 0 && latest.memUsed < latest.memTotal)
})

test('commands', async () => {
  let streamed = ''
  const said = await box.commands.run('echo "$SHARED $OWN $PWD $(id -un) é😀"; echo no >&2', {
    envs: { OWN: 'own' },
    cwd: '/etc',
    user: 'root',
    onStdout: (piece) => void (streamed += piece),
  })
  assert.deepEqual([said.stdout, said.stderr, streamed], ['by all own /etc root é😀\n', 'no\n', said.stdout])
  await assert.rejects(box.commands.run('exit 3'), (error) => error instanceof CommandExitError && error.exitCode === 3)
  await assert.rejects(box.commands.run('sleep 600', { timeoutMs: 500 }), TimeoutError)

  const counter = await box.commands.run('wc -c', { background: true, stdin: true })
  await box.commands.sendStdin(counter.pid, 'abc')
  await box.commands.closeStdin(counter.pid)
  assert.equal((await counter.wait()).stdout, '3\n')

  const sleeper = await box.commands.run('sleep 600', { background: true })
  assert.ok((await box.commands.list()).some((one) => one.pid === sleeper.pid))
  assert.deepEqual([await sleeper.kill(), await box.commands.kill(999_999)], [true, false])
  await assert.rejects(sleeper.wait(), CommandExitError)
})

test('a terminal', async () => {
  const screen: Uint8Array[] = []
  const terminal = await box.pty.create({ rows: 10, cols: 50, onData: (piece) => void screen.push(piece) })
  await box.pty.resize(terminal.pid, { rows: 33, cols: 111 })
  await box.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
  await terminal.wait()
  assert.match(Buffer.concat(screen).toString(), /33 111/)
})

test('files', async () => {
  assert.equal((await box.files.write('notes/é b.txt', 'text')).path, '/home/user/notes/é b.txt')
  const content = randomBytes(5_000_000)
  await box.files.write('/tmp/tree/large', new Blob([content]).stream(), { gzip: true })
  assert.ok(content.equals(await box.files.read('/tmp/tree/large', { format: 'bytes' })))
  await box.files.write([{ path: '/tmp/tree/a/1', data: 'one' }, { path: '/tmp/tree/a/2', data: '' }])
  assert.equal(await box.files.read('/tmp/tree/a/2'), '')
  assert.deepEqual((await box.files.list('/tmp/tree', { depth: 2 })).map((one) => one.name), ['a', '1', '2', 'large'])
  const info = await box.files.getInfo('/tmp/tree/a/1')
  assert.deepEqual([info.type, info.size, info.owner], [FileType.FILE, 3, 'user'])
  assert.deepEqual([await box.files.makeDir('/tmp/tree/b'), await box.files.makeDir('/tmp/tree/b')], [true, false])
  assert.equal((await box.files.rename('/tmp/tree/a', '/tmp/tree/c')).type, FileType.DIR)
  await box.files.remove('/tmp/tree')
  assert.equal(await box.files.exists('/tmp/tree'), false)
  await assert.rejects(box.files.read('/absent'), NotFoundError)
})

test('a watch', async () => {
  await box.files.makeDir('watched/below')
  const seen: string[] = []
  const watch = await box.files.watchDir('watched', (event) => void seen.push(`${event.type} ${event.name}`), {
    recursive: true,
  })
  await box.files.write('watched/below/a', '1')
  await until(() => seen.includes(`${FilesystemEventType.WRITE} below/a`))
  await watch.stop()
})

test('signed URLs', async () => {
  const body = new FormData()
  body.append('file', new Blob(['signed']))
  const upload = await fetch(await box.uploadUrl('/tmp/signed', { useSignatureExpiration: 600 }), { method: 'POST', body })
  assert.equal(upload.status, 200)
  assert.equal(await (await fetch(await box.downloadUrl('/tmp/signed'))).text(), 'signed')
})

test('a template, and a port of its start command', async (t) => {
  const context = await mkdtemp(tmpdir() + '/context-')
  const name = 't-' + randomUUID()
  t.after(() => Promise.all([rm(context, { recursive: true }), Sandbox.deleteSnapshot(name)]))
  await writeFile(context + '/page', 'copied')
  const recipe = Template({ fileContextPath: context })
    .fromBaseImage()
    .copy('page', '/home/user/')
    .runCmd('echo " and run" >>page')
    .setStartCmd('python3 -m http.server 8000', 'curl -s localhost:8000')
  await Template.build(recipe, name)
  assert.ok(await Template.exists(name))

  // fetch cannot set Host.
  const headers = { Host: (await create(t, name)).getHost(8000) }
  const page = await new Promise<string>((resolve, reject) => {
    get(process.env.E2B_API_URL + '/page', { headers }, (response) => resolve(text(response))).on('error', reject)
  })
  assert.equal(page, 'copied and run\n')
})
